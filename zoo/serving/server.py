"""Running the application in uvicorn: the socket, the log, and a stop that finishes what was accepted."""

import errno
import os
import signal
import socket
import sys
import time
from contextlib import AbstractContextManager, suppress
from types import FrameType

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from threadpoolctl import ThreadpoolController

from ..errors import ZooError
from ..predictor import Predictor
from ..text import printable
from .access import Access
from .app import create_app
from .connections import protocol_with_timeout
from .limits import Limits
from .thread_warnings import routing_warnings

MAX_PORT = 65_535
KEEP_ALIVE_SECONDS = 75  # longer than most proxies keep an idle connection, so that they are the ones to close it


def listen(host: str, port: int) -> socket.socket:
    """Open the server's socket, on IPv4 if the host has such an address. Port 0 is any free one."""
    if not 0 <= port <= MAX_PORT:
        raise ZooError(f"--port must be from 0 to {MAX_PORT}, not {port}.")
    wrong_host = ZooError(f"--host {host} is not an address of this machine. Use 0.0.0.0 for all of its addresses.")
    try:
        candidates = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise wrong_host from None
    family, *_, address = min(candidates, key=lambda candidate: candidate[0] != socket.AF_INET)
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            raise wrong_host from None
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened: {os.strerror(error.errno or 0)}"
        raise ZooError(f"Port {port} of {host} {cause}. Choose another with --port, or 0 for any free one.") from None


def address_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    """A server for one predictor. On SIGTERM or Ctrl-C, `run` answers what it has accepted and then returns."""

    def __init__(self, predictor: Predictor, limits: Limits, access: Access) -> None:
        self.model_name = predictor._runner.contract.metadata.display_name
        config = uvicorn.Config(
            _logging_requests(create_app(predictor, limits, access)),
            http=protocol_with_timeout(limits.timeout),
            ws="none",
            lifespan="off",
            workers=1,
            log_config=None,  # warnings and errors still reach standard error
            access_log=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with routing_warnings(), _one_blas_thread():
            super().run(sockets)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for listener in sockets or []:
            print(printable(f"Serving {self.model_name} at {address_of(listener)}"), flush=True)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        _log("Stopping once the accepted requests are answered. To stop at once, press Ctrl-C again.")
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn's own handler would raise the signal again at the end, which reports a clean stop as a failure.
        self.should_exit = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _one_blas_thread() -> AbstractContextManager:
    """Limit NumPy's BLAS to one thread, unless torch may share that library.

    Pasting a mask is a small matrix product. After it, the other threads would spin on the cores that the model needs.
    """
    libraries = ThreadpoolController().select(user_api="blas")
    paths = [library["filepath"] for library in libraries.info()]
    if sys.modules.get("torch"):
        paths = [path for path in paths if "numpy" in path]  # the copy that NumPy's wheel brings
    return libraries.select(filepath=paths).limit(limits=1)


def _logging_requests(app: ASGIApp) -> ASGIApp:
    """Log each request to /detect. uvicorn's own log holds the query, where a client may have put the token."""

    async def logged_app(scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        async def logged_send(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"] == "/detect":
                client, _ = scope.get("client") or ("-", 0)
                when = time.strftime("%Y-%m-%d %H:%M:%S")
                _log(f"{when} {client} {scope['method']} /detect {message['status']} {time.monotonic() - began:.3f} s")
            await send(message)

        await app(scope, receive, logged_send)

    return logged_app


def _log(line: str) -> None:
    with suppress(OSError):  # a log that was closed or is full must not fail requests
        print(printable(line), file=sys.stderr, flush=True)
