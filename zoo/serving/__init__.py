"""`rcnn-zoo serve`: one model behind HTTP. Every module but `limits` needs the extra `serve`."""
