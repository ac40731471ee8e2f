"""The runtimes of ONNX files. Each imports its library only when a file is opened."""
