"""Formatting text for a terminal or a model card."""

import re

UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Escape control codes, bidirectional overrides and lone surrogates, as in `\\x1b`."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def plural(count: int, singular: str, many: str | None = None) -> str:
    """Return a count with its noun, such as "1 epoch" or "1,200 objects". `many` is an irregular plural."""
    noun = singular if count == 1 else many or f"{singular}s"
    return f"{count:,} {noun}"
