"""The forms of the operations in which no shape depends on the data. docs/architecture.md describes each."""
