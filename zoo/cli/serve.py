"""`rcnn-zoo serve`."""

import warnings
from typing import Annotated, Any

from cyclopts import Group, Parameter

from ..errors import require
from ..serving.limits import Limits
from .options import (
    DEFAULT_MODEL_OPTIONS,
    DEFAULT_RUN_OPTIONS,
    READING,
    Model,
    ModelOptions,
    RunOptions,
    Tile,
    split_commas,
)

LIMITS = Parameter(group=Group.create_ordered("Limits"))


def serve(
    model: Model,
    /,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    allow_host: list[str] | None = None,
    threshold: float | None = None,
    classes: list[str] | None = None,
    tile: Annotated[Tile, READING] = None,
    pixel_range: Annotated[tuple[float, float] | None, READING] = None,
    max_megabytes: Annotated[float, LIMITS] = Limits.max_megabytes,
    max_megapixels: Annotated[float, LIMITS] = Limits.max_megapixels,
    max_bands: Annotated[int, LIMITS] = Limits.max_bands,
    max_pages: Annotated[int, LIMITS] = Limits.max_pages,
    max_requests: Annotated[int, LIMITS] = Limits.max_requests,
    timeout: Annotated[float, LIMITS] = Limits.timeout,
    model_options: ModelOptions = DEFAULT_MODEL_OPTIONS,
    run_options: RunOptions = DEFAULT_RUN_OPTIONS,
) -> None:
    """Serve a model over HTTP, with a page to try it on. If RCNN_ZOO_TOKEN is set, clients must send that token.

    Parameters
    ----------
    port
        The port to listen on, or 0 for any free one.
    host
        The address to listen on. With 0.0.0.0, other machines can connect.
    allow_host
        A further host name under which the server is reached, such as a proxy's. May be repeated.
    threshold
        The lowest score to return, which a query can only raise. By default the model's recommended one.
    classes
        Return only these classes, by name. Repeat it, or use commas.
    pixel_range
        The black and white levels of images with over 8 bits, such as 0 4095. By default each is scaled by itself.
    max_megabytes
        The size of the largest upload.
    max_megapixels
        The most megapixels in an upload, over all of its pages.
    max_bands
        The most bands in an image.
    max_pages
        The most pages in an upload.
    max_requests
        The most requests in the queue, with those that are running. Further ones get 503.
    timeout
        The seconds that a client may take to upload, or may pause in reading its answer.
    """
    require("Serving a model", "serve", "fastapi", "uvicorn", "python_multipart", "threadpoolctl")
    from ..predictor import Predictor
    from ..serving.access import TOKEN_SETTING, Access, host_names, is_loopback, token_from_environment
    from ..serving.server import Server, listen

    limits = Limits(max_megabytes, max_megapixels, max_bands, max_pages, max_requests, timeout)
    token = token_from_environment()
    allowed_hosts = host_names(allow_host or [])
    keywords: dict[str, Any] = model_options.keywords() | vars(run_options)
    keywords |= {"tile": tile, "pixel_range": pixel_range}
    class_names = split_commas(classes) if classes else None
    with listen(host, port) as listener:  # before the model, which may take minutes to fetch
        is_local = is_loopback(listener.getsockname()[0])
        if not (is_local or token):
            warnings.warn(
                f"Anyone who reaches {host} can use the model. To require a token, set {TOKEN_SETTING}.", stacklevel=1
            )
        predictor = Predictor(model, score_threshold=threshold, classes=class_names, **keywords)
        Server(predictor, limits, Access(token, is_local, allowed_hosts)).run([listener])
