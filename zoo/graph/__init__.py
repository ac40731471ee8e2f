"""The graph contract, and reading, filling and rewriting ONNX files. Needs no torch."""
