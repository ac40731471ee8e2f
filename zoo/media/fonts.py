"""Choosing a font that has glyphs for a caption."""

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
MISSING_GLYPH = "\uffff"


def legible(caption: str, size: int) -> tuple[str, Font]:
    """Return a caption and its best font. Missing glyphs are spelt as code points, so that captions still differ."""
    user_font = os.environ.get(FONT_SETTING)
    fonts = _fonts(size, user_font)
    font = min(fonts, key=lambda font: _count_missing(font, caption))
    spelt = "".join(letter if _has_glyph(font, letter) else f"U+{ord(letter):04X} " for letter in caption)
    if spelt != caption:
        warnings.warn(
            f"No font here has all the letters of a class name. Set {FONT_SETTING} to the path of a font that does.",
            stacklevel=1,
        )
    return " ".join(spelt.split()), font


def _count_missing(font: Font, caption: str) -> int:
    return sum(not _has_glyph(font, letter) for letter in caption)


@lru_cache(32)
def _fonts(size: int, user_font: str | None) -> list[Font]:
    fonts: list[Font] = []
    for name in (user_font,) if user_font else FONTS:
        try:
            fonts.append(ImageFont.truetype(name, size))
        except OSError:
            if user_font:
                raise ZooError(f"{user_font}: {FONT_SETTING} names no TrueType or OpenType font.") from None
    return [*fonts, ImageFont.load_default(size)]


@lru_cache(4096)
def _has_glyph(font: Font, letter: str) -> bool:
    return letter.isascii() or bytes(font.getmask(letter)) != bytes(font.getmask(MISSING_GLYPH))
