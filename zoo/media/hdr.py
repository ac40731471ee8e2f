"""Tone mapping of HDR video for an SDR screen. The curves are those of ITU-R BT.2100 and BT.2408."""

from functools import cache

import numpy as np

PQ, HLG = 16, 18  # FFmpeg's numbers for the two transfer curves
PAPER_WHITE = 203  # nits
HLG_PEAK = 1000  # nits
PQ_PEAK = 10_000  # nits
# The constants of the two curves, under their names in BT.2100.
HLG_A, HLG_B, HLG_C = 0.17883277, 0.28466892, 0.55991073
PQ_M1, PQ_M2 = 0.1593017578125, 78.84375
PQ_C1, PQ_C2, PQ_C3 = 0.8359375, 18.8515625, 18.6875
KNEE = 0.7  # of paper white. Brighter light is compressed into the remaining range.
GAMMA = 2.2
LEVELS = 2**16
LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_mapped(signal: np.ndarray, transfer: int, is_wide_gamut: bool) -> np.ndarray:
    """Convert uint16 RGB [height, width, 3] in PQ or HLG to uint8 SDR."""
    light = _linear_light_table(transfer)[signal]
    if transfer == HLG:  # it holds the scene's light, which a screen shows with more contrast
        luminance = (light @ LUMINANCE)[..., None]
        light *= luminance ** np.float32(0.2) * np.float32(HLG_PEAK / PAPER_WHITE)
    if is_wide_gamut:
        light = light @ BT2020_TO_BT709.T
    light = light.clip(0)
    highlights = np.tanh((light - KNEE).clip(0) / (1 - KNEE))
    light = np.minimum(light, KNEE) + (1 - KNEE) * highlights
    return (255 * light ** np.float32(1 / GAMMA)).round().astype(np.uint8)


@cache
def _linear_light_table(transfer: int) -> np.ndarray:
    """Return linear light for each 16-bit signal: for PQ in units of paper white, for HLG as a share of the peak."""
    signal = np.linspace(0, 1, LEVELS)
    if transfer == HLG:
        bright = (np.exp((signal - HLG_C) / HLG_A) + HLG_B) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, bright)
    else:
        root = signal ** (1 / PQ_M2)
        ratio = (root - PQ_C1).clip(0) / (PQ_C2 - PQ_C3 * root)
        light = ratio ** (1 / PQ_M1)
        light *= PQ_PEAK / PAPER_WHITE
    return light.astype(np.float32)
