"""Serve this folder, the bundled models and a photo, on localhost only: python serve.py [PORT]"""

import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import ClassVar

import zoo
from zoo.export.model_files import catalogue_file
from zoo.registry.catalogue import manifests_of
from zoo.validation.probes import PHOTOS


class Handler(SimpleHTTPRequestHandler):
    extensions_map: ClassVar = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}

    def translate_path(self, path: str) -> str:
        for name in zoo.list_models():
            if path == f"/files/{name}.onnx" and manifests_of(name)[0].file:  # a bundled model
                return str(catalogue_file(name, "onnx"))
        if path == "/files/astronaut.jpg":
            return str(PHOTOS / "astronaut.jpg")
        return super().translate_path(path)

    def end_headers(self) -> None:
        # Browsers enable WebAssembly threads only on a cross-origin isolated page.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        super().end_headers()

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
    handler = partial(Handler, directory=str(Path(__file__).parent))
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), handler)
    except OSError as error:
        sys.exit(f"Port {port} cannot be used: {error.strerror}. Choose another, as in `make web PORT=8080`.")
    with server:
        print(f"Open http://127.0.0.1:{server.server_port}/", flush=True)
        server.serve_forever()
