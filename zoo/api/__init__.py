"""The entry points that choose between the other packages. Each imports torch only if its argument needs it."""
