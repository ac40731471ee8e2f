"""Deciding whether an exported file does what its model does. docs/validation.md gives the rules."""
