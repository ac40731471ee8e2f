"""The operations for edge runtimes, in which no shape depends on the data. docs/architecture.md describes each."""
