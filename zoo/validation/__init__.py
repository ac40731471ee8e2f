"""Check that an exported file computes the same results as its model. docs/validation.md has the rules."""
