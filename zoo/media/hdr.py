"""HDR video as a player shows it on an ordinary screen. The curves are those of ITU-R BT.2100 and BT.2408."""

from functools import cache

import numpy as np

PQ, HLG = 16, 18  # FFmpeg's numbers for the two transfer curves
PAPER_WHITE = 203  # nits
HLG_PEAK = 1000  # nits
KNEE = 0.7  # of paper white. Brighter light is squeezed into what is left.
GAMMA = 2.2
LEVELS = 2**16
LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_mapped(signal: np.ndarray, transfer: int, has_wide_colours: bool) -> np.ndarray:
    """Turns uint16 RGB [height, width, 3] in PQ or HLG into uint8."""
    light = _light_of_signal(transfer)[signal]
    if transfer == HLG:  # it holds the scene's light, which a screen shows with more contrast
        light *= (light @ LUMINANCE)[..., None] ** np.float32(0.2) * np.float32(HLG_PEAK / PAPER_WHITE)
    if has_wide_colours:
        light = light @ BT2020_TO_BT709.T
    light = light.clip(0)
    light = np.minimum(light, KNEE) + (1 - KNEE) * np.tanh((light - KNEE).clip(0) / (1 - KNEE))
    return (255 * light ** np.float32(1 / GAMMA)).round().astype(np.uint8)


@cache
def _light_of_signal(transfer: int) -> np.ndarray:
    """Gives a table: for PQ in units of paper white, and for HLG as a share of the peak."""
    signal = np.linspace(0, 1, LEVELS)
    if transfer == HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        root = signal ** (1 / 78.84375)
        light = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light *= 10_000 / PAPER_WHITE
    return light.astype(np.float32)
