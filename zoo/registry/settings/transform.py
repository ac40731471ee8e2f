"""The settings for reading, resizing and normalising images."""

from dataclasses import dataclass
from typing import Annotated, Literal

from ...errors import ZooError
from ...text import plural
from ..checks import Between, Count, Share
from ..image_sizes import resized_size
from .base import Counts, CountsOrEmpty, PartSettings, setting

MAX_FLOAT = 3.5e38  # just above float32's
# A scaled band is clamped to this range, well beyond its black and white, so that an outlier cannot swamp the features.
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
    # A model with band ranges accepts pixels as they are stored. Any other accepts 8 bits, and ignores the next four.
    band_ranges: Annotated[tuple[BandRange, ...], Between(0)] = ()  # each channel's black and white
    channel_bands: CountsOrEmpty = ()  # the band that each channel reads, counted from 1
    image_bands: Count = 3  # how many an image has
    pixel_type: Literal["uint8", "uint16", "int16", "float32"] = "uint8"
    no_data: Annotated[tuple[PixelValue, ...], Between(0, 1)] = ()  # the value that counts as black, as NaN does

    def __post_init__(self) -> None:
        super().__post_init__()
        one_per_channel = plural(self.in_channels, "value")
        if not len(self.image_mean) == len(self.image_std) == self.in_channels:
            raise ZooError(f"image_mean and image_std must have {one_per_channel} each, as in_channels says.")
        if len(self.fixed_size) == 1 or (self.fixed_size and not self.resize):
            raise ZooError("fixed_size must be a width and a height, and does not go with resize = false.")
        has_bands = self.band_ranges or self.channel_bands
        if has_bands and not len(self.band_ranges) == len(self.channel_bands) == self.in_channels:
            raise ZooError(f"band_ranges and channel_bands must have {one_per_channel} each, or none.")
        last_band = max(self.channel_bands, default=0)
        if last_band > self.image_bands:
            raise ZooError(f"channel_bands names band {last_band}, and image_bands is {self.image_bands}.")
        if any(white <= black for black, white in self.band_ranges):
            raise ZooError("Each of band_ranges must go from a lower value to a higher one.")

    @property
    def input_bands(self) -> int:
        """The number of bands that an input image must have."""
        return self.image_bands if self.band_ranges else self.in_channels

    @property
    def input_type(self) -> str:
        return self.pixel_type if self.band_ranges else "uint8"

    @property
    def resizing(self) -> str:
        """The resizing rule in words, to follow "Images are"."""
        if self.fixed_size:
            return f"resized to a width of {self.fixed_size[0]} and a height of {self.fixed_size[1]}"
        if not self.resize:
            return "left at their own size"
        return f"resized to a short side of {self.min_size[-1]} and a long side of at most {self.max_size}"

    def resized(self, height: int, width: int, min_size: int | None = None) -> list[int]:
        """Return the [height, width] to which an image is resized. `min_size` replaces the one for inference."""
        if self.fixed_size:
            fixed_width, fixed_height = self.fixed_size
            return [fixed_height, fixed_width]
        if not self.resize:
            return [height, width]
        short_side = min_size or self.min_size[-1]
        return resized_size(height, width, short_side, self.max_size, to_nearest=self.rounding == "nearest")

    def scale_for(self, height: int, width: int) -> float:
        """Return the factor by which an image of this size is resized for inference."""
        if self.fixed_size or not self.resize:
            new_height, new_width = self.resized(height, width)
            return min(new_height / height, new_width / width)
        short_side_scale = self.min_size[-1] / min(height, width)
        long_side_scale = self.max_size / max(height, width)
        return min(short_side_scale, long_side_scale)


RGB = TransformSettings()  # for reading an image as a viewer shows it
