"""DensePose's charts: the part of the body that each pixel shows, and its place U, V there (Güler et al., 2018)."""

# ruff: noqa: RUF009 (`setting` returns a field)

import io
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from ...errors import ZooError
from ...registry.checks import Between, Share
from ...registry.settings import BELOW_FP16, Counts, Fp32Layers, HeadSettings, LevelNumbers, PoolSize, setting
from . import deferred

if TYPE_CHECKING:
    from ...registry.outputs import Output
    from ...registry.spec import Spec

PARTS = 25  # the background, and the 24 parts of the body
DILATIONS = (6, 12, 56)
STRIP_PIXELS = 250_000  # of a box, which are decoded at a time
OPACITY = 0.7
# Black, and the colours that DensePose's `dp_segm` gives the parts, on which try-on models were trained.
PART_COLOURS = bytes.fromhex(
    "000000 253ca3 1450c2 0461df 086edd 0e7ad8 1484d4 0f90d0 0b9ccb 06a6c6 16adb9 26b3ac 37b99f "
    "56bb90 72bd82 91bf74 aabd69 c0bc60 d8ba56 e4c04a f0c73c fcce2e fbdc24 faeb19 f9fb0e"
)


@dataclass(frozen=True)
class DenseposeSettings(HeadSettings):
    title = "DensePose"
    layers = (*HeadSettings.layers, "decoder")
    hub_task = "image-segmentation"
    is_trainable = False
    reads_every_level = True

    pool_size: PoolSize = setting(28, "densepose_pool_size")
    pool_levels: LevelNumbers = setting((0,), "densepose_pool_levels")
    roi_aligned: bool = setting(False, "densepose_aligned")
    # The pyramid's levels that are merged into one feature map at the finest's stride, before pooling. 0 means none.
    decoder_levels: Annotated[int, Between(0, 5)] = setting(4, "densepose_decoder_levels")
    network: Literal["plain", "deeplab"] = setting("plain", "densepose_network")
    convs: Counts = setting((512,) * 8, "densepose_convs")
    segments: Annotated[int, Between(2, PARTS)] = setting(2, "densepose_segments")  # the first is the background
    # Above 0, the segments and the parts are each scaled by a predicted confidence, which is at least this.
    min_confidence: Share = setting(0.0, "densepose_min_confidence")

    @property
    def channels(self) -> int:
        """The number of maps: the parts' logits, U, V, the segments' logits, and any two confidences."""
        return 3 * PARTS + self.segments + (2 if self.min_confidence else 0)

    @property
    def outputs(self) -> list["Output"]:
        shape = self.channels, 2 * self.side, 2 * self.side
        return [__getattr__("Charts")("densepose", shape, segments=self.segments, min_confidence=self.min_confidence)]

    @property
    def fp32_layers(self) -> Fp32Layers:
        return {"predictor": BELOW_FP16}

    def check(self, spec: "Spec") -> None:
        if not self.decoder_levels:
            return
        levels = spec.anchors.levels - spec.neck.extra_levels if spec.neck.is_pyramid else 0
        if spec.neck.skipped_levels or levels < self.decoder_levels:
            raise ZooError(f"DensePose's decoder needs a pyramid of {self.decoder_levels} levels, with none skipped.")
        if self.pool_levels != (0,):
            raise ZooError("DensePose's decoder makes one feature map, so densepose_pool_levels must be [0].")


def _with_numpy() -> dict[str, Any]:
    """Define the kind of output, which needs no torch. `deferred` calls it on first use."""
    import numpy as np
    from PIL import Image

    from ...display import data_url
    from ...media.output_kinds import PROBABILITY_TOLERANCE, BoxMap
    from ...registry.outputs import Arrays, Gap, Size, largest

    class BodyMap(NamedTuple):
        """One person's pixels. `image[window]` has the shape [height, width] of each array."""

        window: tuple[slice, slice]
        parts: np.ndarray  # uint8, from 1 to 24, and 0 for the background
        u: np.ndarray  # float32, from 0 to 1
        v: np.ndarray

    @dataclass(frozen=True, kw_only=True)
    class Charts(BoxMap):
        """The predictor's maps [C, M, M] as they are, since DensePose resizes them to the box before it decides."""

        result_methods = ("body_maps", "iuv_image", "part_image")

        segments: int
        min_confidence: float
        tolerance: float = 1 / 255  # of U and V, which is one level of an IUV image
        floors: Mapping[str, float] = field(default_factory=lambda: {"fp16": 0.97, "bf16": 0.85, "int8": 0.7})

        def body_maps(self, values: np.ndarray, boxes: np.ndarray, size: Size) -> list[BodyMap]:
            """Return each person's parts, U and V, for the whole pixels of their box."""
            return [self._body_map(maps, box, size) for maps, box in zip(values, boxes, strict=True)]

        def iuv_image(self, values: np.ndarray, boxes: np.ndarray, size: Size) -> np.ndarray:
            """Return uint8 [height, width, 3]: each pixel's part, and its U and V from 0 to 255. The best is on top."""
            image = np.zeros((*size, 3), np.uint8)
            for maps, box in zip(values[::-1], boxes[::-1], strict=True):
                body = self._body_map(maps, box, size)
                np.copyto(image[body.window], _as_iuv(body), where=body.parts[..., None] > 0)
            return image

        def part_image(self, values: np.ndarray, boxes: np.ndarray, size: Size) -> Image.Image:
            """Return an RGB image with a colour for each part, on black."""
            return _coloured(self.iuv_image(values, boxes, size)[..., 0])

        def draw(self, image: Any, values: np.ndarray, boxes: np.ndarray) -> None:
            parts = self.iuv_image(values, boxes, image.size[::-1])[..., 0]
            opacity = Image.fromarray((parts > 0) * np.uint8(255 * OPACITY))
            image.paste(_coloured(parts), mask=opacity)

        def as_json(self, values: np.ndarray, boxes: np.ndarray, size: Size) -> list:
            """Return each person's own IUV image as a PNG, with the pixel at which it starts."""
            entries = []
            for body in self.body_maps(values, boxes, size):
                file = io.BytesIO()
                Image.fromarray(_as_iuv(body)).save(file, "PNG")
                rows, columns = body.window
                entries.append({"x": columns.start, "y": rows.start, "iuv": data_url(file.getvalue(), "image/png")})
            return entries

        def gaps(self, actual: Arrays, expected: Arrays) -> dict[str, Gap]:
            maps, expected_maps = (self._split(each[self.name]) for each in (actual, expected))
            errors = [largest(_softmax(maps[name]) - _softmax(expected_maps[name])) for name in ("parts", "segments")]
            uv_error = largest(np.array([maps[name] - expected_maps[name] for name in "uv"]))
            wording = "a body part's probability is off by {:.3g}"
            return {
                "part_probability": Gap(self.name, largest(np.array(errors)), PROBABILITY_TOLERANCE, wording),
                "uv": Gap(self.name, uv_error, self.tolerance, "a U or V is off by {:.3g}"),
            }

        def closeness(self, actual: Arrays, expected: Arrays) -> tuple[str, float]:
            """Return the mean, over the cells that either side has on the body, of 1 less the error in U and V."""
            sides = (self._split(each[self.name]) for each in (actual, expected))
            (parts, *uv), (expected_parts, *expected_uv) = map(_decide, sides)
            likeness = (parts == expected_parts) * (1 - np.abs(np.subtract(uv, expected_uv)).max(0))
            on_body = (parts > 0) | (expected_parts > 0)
            return "body_closeness", float(likeness[on_body].mean()) if on_body.any() else 1.0

        def _split(self, maps: np.ndarray) -> Arrays:
            """Name the maps [C, ...], and apply any confidences."""
            bounds = np.cumsum([PARTS, PARTS, PARTS, self.segments])
            parts, u, v, segments, confidences = np.split(maps, bounds)
            if self.min_confidence:
                factors = np.logaddexp(confidences, 0) + self.min_confidence
                parts, segments = parts * factors[0], segments * factors[1]
            return {"parts": parts, "u": u, "v": v, "segments": segments}

        def _body_map(self, maps: np.ndarray, box: np.ndarray, size: Size) -> BodyMap:
            """Double the maps, resize them to the box, whose corner and sides are rounded down, and decide."""
            limits = np.array(size[::-1])
            corner = box[:2].astype(int).clip(0, limits - 1)
            left, top = corner.tolist()
            width, height = (box[2:] - box[:2]).astype(int).clip(1, limits - corner).tolist()
            side = 2 * maps.shape[-1]
            doubled = self._split(_resized(_resized(maps, 1, side), 2, side))
            wide = {name: _resized(each, 2, width) for name, each in doubled.items()}
            strips = []
            for rows in np.array_split(np.arange(height), 1 + height * width // STRIP_PIXELS):
                strips.append(_decide({name: _resized(each, 1, height, rows) for name, each in wide.items()}))
            window = slice(top, top + height), slice(left, left + width)
            return BodyMap(window, *map(np.concatenate, zip(*strips, strict=True)))

    def _resized(maps: np.ndarray, axis: int, size: int, only: Any = slice(None)) -> np.ndarray:
        """Resize maps [C, H, W] linearly along one axis, without antialiasing, and return `only` these of its cells."""
        cells = maps.shape[axis]
        positions = ((np.arange(size)[only] + 0.5) * cells / size - 0.5).clip(0, cells - 1)
        weights = (1 - np.abs(positions[:, None] - np.arange(cells))).clip(0).astype(np.float32)
        return weights @ maps if axis == 1 else maps @ weights.T

    def _decide(maps: Arrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each cell's part, and that part's U and V. All three are 0 on the background."""
        parts = maps["parts"].argmax(0) * (maps["segments"].argmax(0) > 0)
        u, v = (np.take_along_axis(maps[name], parts[None], 0)[0].clip(0, 1) * (parts > 0) for name in "uv")
        return parts.astype(np.uint8), u, v

    def _as_iuv(body: BodyMap) -> np.ndarray:
        return np.dstack([body.parts, body.u * 255, body.v * 255]).astype(np.uint8)

    def _coloured(parts: np.ndarray) -> Image.Image:
        return Image.fromarray(np.frombuffer(PART_COLOURS, np.uint8).reshape(PARTS, 3)[parts])

    def _softmax(logits: np.ndarray) -> np.ndarray:
        exponentials = np.exp(logits - logits.max(0))
        return exponentials / exponentials.sum(0)

    return locals()


def _with_torch() -> dict[str, Any]:
    """Define the half of this file that needs torch. `deferred` calls it on first use."""
    import torch
    from torch import Tensor, nn

    from ..head import Head, Regions
    from ..layers import GroupNorm, conv_block, conv_stack, initialise

    class Decoder(nn.Module):
        """Bring the pyramid's first levels to the finest one's stride, and add them, as Panoptic FPN does."""

        def __init__(self, channels: int, levels: int) -> None:
            super().__init__()
            self.branches = nn.ModuleList([nn.Sequential(conv_block(channels, channels))])
            for level in range(1, levels):
                layers: list[nn.Module] = []
                for block in conv_stack(channels, [channels] * level):
                    layers += [block, nn.Upsample(scale_factor=2.0, mode="bilinear")]
                self.branches.append(nn.Sequential(*layers))
            self.output = nn.Conv2d(channels, channels, 1)

        def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
            """Return the result under the finest level's name."""
            levels = list(features.values())
            total = levels[0]
            for index, branch in enumerate(self.branches):
                total = branch(levels[index]) if index == 0 else total + branch(levels[index])
            return {list(features.keys())[0]: self.output(total)}  # noqa: RUF015 (TorchScript has no `iter`)

    class NoDecoder(nn.Module):
        def forward(self, features: dict[str, Tensor]) -> dict[str, Tensor]:
            return features

    class ASPP(nn.Module):
        """DeepLabV3's atrous spatial pyramid pooling, with group norms."""

        def __init__(self, channels: int) -> None:
            super().__init__()
            self.convs = nn.ModuleList([conv_block(channels, channels, 1, "group")])
            for dilation in DILATIONS:
                conv = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation, bias=False)
                self.convs.append(nn.Sequential(conv, GroupNorm(channels), nn.ReLU(inplace=True)))
            self.pooled = conv_block(channels, channels, 1, "group")
            self.project = nn.Conv2d((len(self.convs) + 1) * channels, channels, 1, bias=False)

        def forward(self, x: Tensor) -> Tensor:
            branches = [conv(x) for conv in self.convs]
            branches.append(self.pooled(x.mean([2, 3], keepdim=True)).expand_as(x))
            return self.project(torch.cat(branches, 1)).relu()

    class DenseposeHead(Head):
        @classmethod
        def new_layers(cls, settings: DenseposeSettings, channels: int) -> tuple[nn.Module, nn.Module, nn.Module]:
            is_deeplab = settings.network == "deeplab"
            layers: dict[str, nn.Module] = {"aspp": ASPP(channels)} if is_deeplab else {}
            blocks = conv_stack(channels, settings.convs, "group" if is_deeplab else "none")
            layers |= {str(index): block for index, block in enumerate(blocks)}
            predictor = nn.ConvTranspose2d(settings.convs[-1], settings.channels, 4, stride=2, padding=1)
            initialise(predictor)
            decoder = Decoder(channels, settings.decoder_levels) if settings.decoder_levels else NoDecoder()
            return nn.Sequential(OrderedDict(layers)), predictor, decoder

        def predict(self, regions: Regions) -> Tensor:
            features = self.decoder(regions.features)  # type: ignore[operator]
            return self.predictor(self.head(self.roi_pool(features, regions.rois)))

        def decode(self, predictions: Tensor, regions: Regions) -> dict[str, Tensor]:
            return {"densepose": predictions.float()}

    return locals()


__getattr__ = deferred(_with_numpy, _with_torch)
