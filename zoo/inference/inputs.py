"""Going through what a caller passes as images, and naming the one that an error concerns."""

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import ZooError, first_line, without_url_paths
from ..media.addresses import Address, is_address, parse_address
from ..media.sources import address_of, is_single_image, iter_sources
from ..media.video import Frame

OnError = Callable[[ZooError], None] | None
PAUSE = object()  # among the sources, where the next one may be long in coming


def flatten_sources(images: Any, on_error: OnError, batch_generators: bool) -> Iterator[Any]:
    """Yield addresses and what `iter_sources` does, and go on after an entry of a list that names no images.

    Without `batch_generators`, `PAUSE` follows each entry of an iterable that has no length.
    """
    # Text, bytes and torch tensors, which have `detach`, are iterable but are not lists of sources.
    is_one_entry = is_single_image(images) or isinstance(images, str | bytes | bytearray) or hasattr(images, "detach")
    if isinstance(images, Iterable) and not is_one_entry:
        for entry in images:
            yield from flatten_sources(entry, on_error, batch_generators)
            if not batch_generators and not isinstance(images, Sized):
                yield PAUSE
    else:
        with reporting_errors(images, on_error):
            yield from [parse_address(images)] if is_address(images) else iter_sources(images)


@contextmanager
def reporting_errors(source: Any, on_error: OnError) -> Iterator[None]:
    """Add the image's name to an error, and pass it to `on_error` if there is one."""
    try:
        yield
    except Warning:  # the caller has asked for warnings to be raised
        raise
    except Exception as error:  # decoders and runtimes share no other base
        is_zoo_error = isinstance(error, ZooError)
        if on_error is None and not is_zoo_error:
            raise
        cause = str(error) if is_zoo_error else f"{type(error).__name__}: {first_line(error)}"
        name = name_of(source)
        is_named = name is None or cause.startswith((name, str(Path(name))))
        message = cause if is_named else f"{name}: {cause}"
        named_error = ZooError(without_url_paths(message, given=name or ""))  # a mistyped address is taken for a path
        if on_error is None:
            raise named_error from None
        on_error(named_error)


def name_of(source: Any) -> str | None:
    """Return the path of an image's file or a frame's video, or the name of its address, if it has one."""
    if isinstance(source, Address):
        return source.name
    if is_address(source):  # as it was given, it may hold a password
        return None
    file = source.path if isinstance(source, Frame) else source
    return os.fspath(file) if isinstance(file, str | os.PathLike) else address_of(source)
