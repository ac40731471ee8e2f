"""The size to which a model resizes an image. TorchScript compiles this, and it needs no torch."""


def resized_size(height: int, width: int, min_size: int, max_size: int, to_nearest: bool = False) -> list[int]:
    """Return [height, width] with the short side at `min_size`, unless the long side would then exceed `max_size`.

    The arithmetic is in integers. It rounds down, or with `to_nearest` to the nearest pixel.
    """
    short, long = min(height, width), max(height, width)
    sides: list[int] = []
    for side in [height, width]:
        by_short_side = _divide(side * min_size, short, to_nearest)
        by_long_side = _divide(side * max_size, long, to_nearest)
        sides.append(max(min(by_short_side, by_long_side), 1))
    return sides


def _divide(number: int, divisor: int, to_nearest: bool) -> int:
    if to_nearest:
        return (2 * number + divisor) // (2 * divisor)
    return number // divisor
