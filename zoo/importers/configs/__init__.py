"""Parse other projects' configurations. Nothing in them is ever executed."""
