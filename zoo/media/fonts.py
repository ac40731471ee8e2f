"""A font that has a caption's letters."""

import os
import warnings
from functools import lru_cache

from PIL import ImageFont

from ..errors import ZooError

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
FONT_SETTING = "RCNN_ZOO_FONT"
# Pillow's own font has few letters beyond ASCII. These come with Linux, macOS and Windows; the later ones have Chinese.
FONTS = ["DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf"]
FONTS += ["NotoSansCJK-Regular.ttc", "wqy-zenhei.ttc", "DroidSansFallbackFull.ttf", "PingFang.ttc", "msyh.ttc"]
NO_LETTER = "\uffff"


def legible(caption: str, size: int) -> tuple[str, Font]:
    """Gives a caption and its font. Letters that no font has are given by number, so that captions still differ."""
    chosen = os.environ.get(FONT_SETTING)
    fonts = _fonts(size, chosen)
    font = min(fonts, key=lambda each: sum(not _has(each, letter) for letter in caption))
    spelt = "".join(letter if _has(font, letter) else f"U+{ord(letter):04X} " for letter in caption)
    if spelt != caption:
        warnings.warn(f"No font here has a class name's letters. Set {FONT_SETTING} to the file of one.", stacklevel=1)
    return " ".join(spelt.split()), font


@lru_cache(32)
def _fonts(size: int, chosen: str | None) -> list[Font]:
    fonts: list[Font] = []
    for name in (chosen,) if chosen else FONTS:
        try:
            fonts.append(ImageFont.truetype(name, size))
        except OSError:
            if chosen:
                raise ZooError(f"{chosen}: {FONT_SETTING} names no TrueType or OpenType font.") from None
    return [*fonts, ImageFont.load_default(size)]


@lru_cache(4096)
def _has(font: Font, letter: str) -> bool:
    return letter.isascii() or bytes(font.getmask(letter)) != bytes(font.getmask(NO_LETTER))
