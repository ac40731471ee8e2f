"""The FastAPI application: its routes and its answers to errors."""

import asyncio
import base64
import hashlib
import logging
import re
from collections.abc import Coroutine
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from ..errors import unknown
from ..predictor import Predictor
from ..version import __version__
from .access import Access
from .connections import DrainRefusedUploads
from .job import Job
from .limits import Limits
from .request_queue import RequestQueue
from .schema import DETECT_BODY, DETECT_RESPONSES, DetectQuery, Health, Info, errors
from .served_model import describe, runner_for
from .uploads import check_length, receive_upload, spooled_file

PAGE = Path(__file__).with_name("page.html")
CHUNK_BYTES = 2**16
CLIENT_GONE = 499  # nginx's status for it, which only the log shows

logger = logging.getLogger("uvicorn.error")


def create_app(predictor: Predictor, limits: Limits, access: Access) -> FastAPI:
    """Create the application that serves one predictor."""
    app = FastAPI(
        title="rcnn-zoo",
        summary="Detect the objects in an image.",
        version=__version__,
        docs_url=None,  # both of these pages load their scripts from a CDN
        redoc_url=None,
        dependencies=[Depends(access.check_site)],
        responses=errors({403: "The request comes from another site's page, or names another host."}),
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={RequestValidationError: _invalid_query},
    )
    app.add_middleware(DrainRefusedUploads)
    queue = RequestQueue(limits.max_requests)
    description = describe(predictor, limits)
    html = PAGE.read_text("utf-8")
    page_headers = {"Content-Security-Policy": _content_policy(html)}
    private = _router_with_token(access) if access.token else APIRouter()

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(html, headers=page_headers)

    @app.get("/health")
    async def health() -> Health:
        """Tell that the model is loaded. This needs no token, and does not wait in the queue."""
        return Health(status="ok", requests=queue.requests)

    @private.get("/info")
    async def info() -> Info:
        """Describe the model and the server's limits."""
        return description

    @private.post("/detect", responses=DETECT_RESPONSES, openapi_extra={"requestBody": DETECT_BODY})
    async def detect(request: Request, query: Annotated[DetectQuery, Query()]) -> Response:
        """Detect the objects in an image."""
        runner = runner_for(query, predictor, description)
        check_length(int(request.headers.get("content-length", 0)), limits)
        with ExitStack() as closing:
            closing.enter_context(queue.place())
            try:
                upload = await receive_upload(request, limits, closing)
                job = Job(upload, query, runner, limits, closing.enter_context(spooled_file()))
                await _while_connected(request, queue.run(job))
            except ClientDisconnect:
                return Response(status_code=CLIENT_GONE)
            except HTTPException:
                raise
            except Exception:  # a runtime's message may name the server's files, so only the log has it
                logger.exception("A request failed.")
                raise HTTPException(500, "The server failed on this image. Its log has the cause.") from None
            return _Answer(job, closing.pop_all())

    app.include_router(private)
    return app


class _Answer(Response):
    """A job's answer, sent from its file as fast as the client reads. Then `closing` gives up its place."""

    def __init__(self, job: Job, closing: ExitStack) -> None:
        headers = {"Content-Length": str(job.answer.tell()), "X-Content-Type-Options": "nosniff"}
        # Only a drawing's warnings are left, as JSON holds its own.
        if job.warnings:
            headers["X-Warnings"] = " ".join(job.warnings).encode("unicode_escape").decode().strip()
        super().__init__(headers=headers, media_type=job.media_type)
        self.file = job.answer
        self.closing = closing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.closing:
            self.file.seek(0)
            await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
            while chunk := self.file.read(CHUNK_BYTES):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        await send({"type": "http.response.body"})


async def _while_connected(request: Request, work: Coroutine[Any, Any, None]) -> None:
    """Await `work` after the whole body has been read. If the client leaves, cancel it and raise ClientDisconnect."""

    async def cancel_on_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        working.cancel()

    working = asyncio.create_task(work)
    watching = asyncio.create_task(cancel_on_disconnect())
    await asyncio.wait([working])
    watching.cancel()
    if working.cancelled():
        raise ClientDisconnect
    working.result()


def _router_with_token(access: Access) -> APIRouter:
    bearer = HTTPBearer(auto_error=False)

    async def check(credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)]) -> None:
        access.check_token(credentials.credentials if credentials else "")

    return APIRouter(dependencies=[Depends(check)], responses=errors({401: "The token is missing or wrong."}))


async def _invalid_query(request: Request, error: RequestValidationError) -> JSONResponse:
    """Name the first fault in one sentence, as every other refusal does. Repeat no value, which may be a secret."""
    fault = error.errors()[0]
    name = fault["loc"][1]
    if fault["type"] == "extra_forbidden":
        return JSONResponse({"detail": str(unknown("parameter", name, DetectQuery.model_fields))}, 422)
    return JSONResponse({"detail": f"{name}: {fault['msg']}."}, 422)


def _content_policy(html: str) -> str:
    """Return a policy that lets the page run only its own script, and reach only this server."""
    (script,) = re.findall(r"<script>(.*)</script>", html, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
