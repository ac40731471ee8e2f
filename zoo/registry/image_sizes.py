"""The size to which a model resizes an image. TorchScript compiles this, and it needs no torch."""


def resized_size(height: int, width: int, min_size: int, max_size: int, to_nearest: bool = False) -> list[int]:
    """Gives the height and width with a short side of `min_size` and a long one of at most `max_size`, in integers."""
    short, long = min(height, width), max(height, width)
    sides: list[int] = []
    for side in [height, width]:
        by_short_side = _divided(side * min_size, short, to_nearest)
        by_long_side = _divided(side * max_size, long, to_nearest)
        sides.append(max(min(by_short_side, by_long_side), 1))
    return sides


def _divided(number: int, divisor: int, to_nearest: bool) -> int:
    if to_nearest:
        return (2 * number + divisor) // (2 * divisor)
    return number // divisor
