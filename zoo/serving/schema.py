"""The query and the answers, from which FastAPI makes the OpenAPI schema."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from .limits import Limits


class DetectQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    threshold: float | None = Field(
        None, ge=0, le=1, description="The lowest score. /info has its default and minimum."
    )
    classes: list[str] = Field([], description="Keep only these classes, by name. Repeat it, or use commas.")
    masks: Literal["polygons", "rle", "none"] = Field(
        "polygons", description="The form of the masks, if there are any."
    )
    format: Literal["json", "jpeg", "png"] = Field("json", description="With jpeg or png, the answer is the drawing.")
    preview: bool = Field(False, description="Add a small copy of the drawing to the JSON.")


class RunLengths(BaseModel):
    """A mask in COCO's compressed run-length encoding."""

    size: tuple[int, int] = Field(description="The image's height and width.")
    counts: str


class Detection(BaseModel):
    """One object, in the pixels of the upright image. A further head adds its outputs under their own names."""

    model_config = ConfigDict(extra="allow")

    name: str
    label: int
    score: float
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2.")
    rotated_box: tuple[float, float, float, float, float] | None = Field(
        None,
        description="From an oriented model: the centre's x and y, the long side, the short side, and the long side's "
        "angle in radians, clockwise from the x axis, from -π/2 to below π/2. Then box is the upright box around it.",
    )
    polygons: list[list[tuple[float, float]]] = Field([], description="The x and y of each part of the mask.")
    segmentation: RunLengths | None = Field(None, description="The mask, with masks=rle.")
    keypoints: list[tuple[float, float, float]] = Field([], description="x, y and a confidence.")


class ImageResult(BaseModel):
    """The detections of one image, best first."""

    model_config = ConfigDict(extra="forbid")

    file_name: str | None = Field(description="The name of the form's file, or null for a body.")
    height: int
    width: int
    detections: list[Detection]
    frame: int | None = Field(None, description="The page's number from 0, in a file of several pages.")
    time: None = Field(None, description="Pages have no time.")
    overflow: bool = Field(False, description="Whether a bound of the model may have cut the detections.")
    warnings: list[str] = Field([], description="What may have spoilt the result.")
    preview: str | None = Field(None, description="With preview=true, the drawing as a data URL of a JPEG.")


class Health(BaseModel):
    status: Literal["ok"]
    requests: int = Field(description="The number of requests that have a place in the queue.")


class Info(BaseModel):
    """What a client needs to know of the model. Its full metadata tells of its training, and stays private."""

    name: str
    architecture: str
    version: str = Field(description="The version of rcnn-zoo.")
    classes: list[str]
    outputs: list[str] = Field(description="What each detection has beyond its box, score and class.")
    keypoint_names: list[str]
    skeleton: list[tuple[int, int]] = Field(description="Pairs of indices into keypoint_names.")
    bands: int
    pixel_type: str
    tile: int | None
    threshold: float = Field(description="The default of the query's threshold.")
    min_threshold: float = Field(description="The lowest threshold that a query may ask for.")
    limits: Limits


class Error(BaseModel):
    detail: str = Field(description="The cause and, where there is one, the remedy.")


def errors(causes: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    """Declare the answers with these statuses."""
    return {status: {"model": Error, "description": cause} for status, cause in causes.items()}


_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
DETECT_BODY = {
    "required": True,
    "description": "One image file, as the body or as a form's only field, which may have any name.",
    "content": {"application/octet-stream": {"schema": _FILE}, "multipart/form-data": {"schema": _FORM}},
}
DETECT_RESPONSES = errors(
    {
        400: "The request holds no image, or its form is not one file.",
        408: "The upload took too long.",
        413: "The upload is over a limit on bytes, pixels, bands or pages.",
        415: "The upload is not an image in an accepted format.",
        422: "The query is invalid, or the image is damaged or does not suit the model.",
        500: "The model failed.",
        503: "The queue is full.",
    }
)
DETECT_RESPONSES[503]["headers"] = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
DETECT_RESPONSES[200] = {
    "model": ImageResult | list[ImageResult],
    "description": "The image's result, a list with one for each of several pages, or the drawing.",
    "content": {"image/jpeg": {"schema": _FILE}, "image/png": {"schema": _FILE}},
}
