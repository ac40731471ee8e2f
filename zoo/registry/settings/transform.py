"""How images are read, resized and normalised."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ...errors import ZooError
from ..checks import Between, Count, Share
from ..image_sizes import resized_size
from .base import Counts, CountsOrNone, PartSettings, setting

MAX_FLOAT = 3.5e38  # just above float32's
# A scaled band is cut off here, well beyond its black and white. So one wild value cannot drown its surroundings.
SCALED_LIMITS = (-1.0, 2.0)

PixelValue = Annotated[float, Between(-MAX_FLOAT, MAX_FLOAT)]
BandRange = Annotated[tuple[PixelValue, ...], Between(2, 2)]


@dataclass(frozen=True)
class TransformSettings(PartSettings):
    min_size: Counts = (800,)  # training picks one at random, and inference takes the last
    max_size: Count = 1333
    fixed_size: Annotated[Counts, Between(0, 2)] = ()  # a width and a height, in place of those two
    resize: bool = True
    in_channels: Count = 3
    image_mean: tuple[Share, ...] = (0.485, 0.456, 0.406)
    image_std: tuple[Annotated[float, Between(1e-12, 1)], ...] = (0.229, 0.224, 0.225)
    size_divisible: Count = 32
    pad_to_square: bool = False  # whose side is max_size
    channel_order: Literal["rgb", "bgr"] = "rgb"
    rounding: Literal["down", "nearest"] = setting("down", "resize_rounding")
    antialias: bool = setting(False, "resize_antialias")
    # A model with band ranges takes pixels as they are stored. Any other takes 8 bits, and ignores the next four.
    band_ranges: Annotated[tuple[BandRange, ...], Between(0)] = ()  # each channel's black and white
    channel_bands: CountsOrNone = ()  # the band that each channel reads, counted from 1
    image_bands: Count = 3  # how many an image has
    pixel_type: Literal["uint8", "uint16", "int16", "float32"] = "uint8"
    no_data: Annotated[tuple[PixelValue, ...], Between(0, 1)] = ()  # the value that counts as black, as NaN does

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.image_mean) == len(self.image_std) == self.in_channels:
            raise ZooError(f"image_mean and image_std must have {self.in_channels} values each, as in_channels says.")
        if len(self.fixed_size) == 1 or (self.fixed_size and not self.resize):
            raise ZooError("fixed_size must be a width and a height, and does not go with resize = false.")
        if {len(self.band_ranges), len(self.channel_bands)} not in ({0}, {self.in_channels}):
            raise ZooError(f"band_ranges and channel_bands must have {self.in_channels} values each, or none.")
        if max(self.channel_bands, default=0) > self.image_bands:
            raise ZooError(
                f"channel_bands names band {max(self.channel_bands)}, and image_bands is {self.image_bands}."
            )
        if any(white <= black for black, white in self.band_ranges):
            raise ZooError("Each of band_ranges must go from a lower value to a higher one.")

    @property
    def input_bands(self) -> int:
        """Gives the number of bands in an image that the model takes."""
        return self.image_bands if self.band_ranges else self.in_channels

    @property
    def input_type(self) -> str:
        return self.pixel_type if self.band_ranges else "uint8"

    @property
    def resizing(self) -> str:
        """Says what is done to an image's size."""
        if self.fixed_size:
            return f"resized to a width of {self.fixed_size[0]} and a height of {self.fixed_size[1]}"
        by_sides = f"resized to a short side of {self.min_size[-1]}, at most {self.max_size} long"
        return by_sides if self.resize else "left at their own size"

    def resized(self, height: int, width: int, min_size: int | None = None) -> list[int]:
        """Gives the height and width to which an image is resized."""
        if self.fixed_size or not self.resize:
            return list(self.fixed_size[::-1]) or [height, width]
        return resized_size(height, width, min_size or self.min_size[-1], self.max_size, self.rounding == "nearest")

    def scale_for(self, height: int, width: int) -> float:
        """Gives the factor by which an image of this size is resized for inference."""
        if self.fixed_size or not self.resize:
            new_height, new_width = self.resized(height, width)
            return min(new_height / height, new_width / width)
        return min(self.min_size[-1] / min(height, width), self.max_size / max(height, width))


RGB = TransformSettings()  # for reading an image as a viewer shows it
