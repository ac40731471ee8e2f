"""Receiving a request's image, as its body or as a form's file, within the limits on bytes and time."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import ExitStack
from pathlib import PureWindowsPath
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from .image_checks import SIGNATURE_BYTES, check_format
from .limits import Limits

MAX_BYTES_IN_MEMORY = 2**20  # of an upload or an answer. A larger one waits in a temporary file that has no name.
MAX_FORM_FIELDS = 8  # read only to name them in the refusal
FORM_ADVICE = "Send one file, as `curl -F file=@FILE` does, and put any options in the query."


class Upload(NamedTuple):
    file: IO[bytes]
    name: str | None  # as a form gives it, without folders. It is only ever repeated in the answer.


def spooled_file() -> IO[bytes]:
    return SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)


def check_length(length: int, limits: Limits) -> None:
    if length > limits.max_bytes:
        raise HTTPException(
            413, f"The upload is over the server's limit of {limits.max_megabytes:g} MB (--max-megabytes)."
        )


async def receive_upload(request: Request, limits: Limits, closing: ExitStack) -> Upload:
    """Read a request's whole image into a file that `closing` closes.

    Any content type but a multipart form means that the body is the image, since curl labels every body as a form.
    """
    is_form = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    read = _read_form if is_form else _read_body
    try:
        async with asyncio.timeout(limits.timeout):
            upload = await read(request, limits, closing)
    except TimeoutError:
        raise HTTPException(
            408, f"The upload took over the server's limit of {limits.timeout:g} s (--timeout)."
        ) from None
    upload.file.seek(0)
    check_format(upload.file.read(SIGNATURE_BYTES))
    upload.file.seek(0)
    return upload


async def _chunks(request: Request, limits: Limits) -> AsyncGenerator[bytes, None]:
    """Yield the body and count its bytes, since a chunked upload states no length."""
    length = 0
    async for chunk in request.stream():
        length += len(chunk)
        check_length(length, limits)
        yield chunk


async def _read_body(request: Request, limits: Limits, closing: ExitStack) -> Upload:
    file = closing.enter_context(spooled_file())
    async for chunk in _chunks(request, limits):
        file.write(chunk)
    return Upload(file, None)


async def _read_form(request: Request, limits: Limits, closing: ExitStack) -> Upload:
    parser = MultiPartParser(request.headers, _chunks(request, limits), max_files=1, max_fields=MAX_FORM_FIELDS)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise HTTPException(400, f"The form cannot be read. {error.message} {FORM_ADVICE}") from None
    files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
    for file in files:
        closing.enter_context(file.file)
    for field, value in form.multi_items():
        if isinstance(value, str):
            raise HTTPException(400, f"The form's field {field!r} is not a file. {FORM_ADVICE}")
    if not files:
        raise HTTPException(400, f"The form holds no file. {FORM_ADVICE}")
    name = PureWindowsPath(files[0].filename or "").name  # which splits at both kinds of slash
    return Upload(files[0].file, name or None)
