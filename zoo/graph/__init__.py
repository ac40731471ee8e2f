"""The graph contract, and reading, building and rewriting ONNX files. Needs no torch."""
