"""What HTTP needs below the application, for clients that are slow, gone or still sending."""

import asyncio
import socket
from contextlib import suppress
from typing import Any

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_DRAIN_SECONDS = 30
MAX_DRAIN_PAUSE = 2


def protocol_with_timeout(seconds: float) -> type[asyncio.Protocol]:
    """Return uvicorn's HTTP protocol, made to drop a client that reads nothing of its answer for that long."""

    class Protocol(H11Protocol):
        _abort_timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            transport.set_write_buffer_limits(0)  # so that any unsent byte pauses writing
            with suppress(OSError):  # the client may be gone already
                connection = transport.get_extra_info("socket")
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a short answer waits 40 ms
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)

        def pause_writing(self) -> None:
            super().pause_writing()
            self._abort_timer = asyncio.get_running_loop().call_later(seconds, self.transport.abort)

        def resume_writing(self) -> None:
            super().resume_writing()
            self._cancel_abort()

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            self._cancel_abort()

        def _cancel_abort(self) -> None:
            if self._abort_timer:
                self._abort_timer.cancel()

    return Protocol


class DrainRefusedUploads:
    """ASGI middleware that discards the rest of an upload after an early answer, and then closes the connection.

    Many clients read only once they have sent everything. Closing at once would show them a reset, and not the answer.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        is_uploading = "transfer-encoding" in headers or int(headers.get("content-length", 0)) > 0

        async def tracked_receive() -> Message:
            nonlocal is_uploading
            message = await receive()
            is_uploading = message.get("more_body", False)
            return message

        async def draining_send(message: Message) -> None:
            if is_uploading and message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], (b"connection", b"close")]}
            elif is_uploading and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(MAX_DRAIN_SECONDS):
                        while is_uploading:
                            await asyncio.wait_for(tracked_receive(), MAX_DRAIN_PAUSE)
                message = {"type": "http.response.body"}
            await send(message)

        await self.app(scope, tracked_receive, draining_send)
