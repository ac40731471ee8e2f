"""The matrices of Winograd's F(5×5, 3×3), by the Toom-Cook construction (Lavin and Gray, 2016).

A tile of 5×5 outputs reads a patch of 7×7 inputs. With the patch and the filter flattened,

    tile = OUTPUTS @ ((INPUTS @ patch) * (FILTERS @ filter))

takes 49 multiplications for each pair of channels, where the direct form takes 225. Three such tiles cover an RoI's
14 cells, where the usual tiles of 4 would cover 16.
"""

import numpy as np

TILE = 5
CELLS = (TILE + 2) ** 2
POINTS = (0, 0.5, -0.5, 1, -1.25, 2)  # and infinity. Larger ones give larger rounding errors.


def _evaluation_matrix(terms: int) -> np.ndarray:
    """Return the matrix that maps a polynomial's coefficients to its values at `POINTS` and at infinity."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _along_both_axes(matrix: np.ndarray) -> np.ndarray:
    return np.kron(matrix, matrix).astype(np.float32)


INPUTS = _along_both_axes(np.linalg.inv(_evaluation_matrix(TILE + 2)).T)  # [49, 49]
FILTERS = _along_both_axes(_evaluation_matrix(3))  # [49, 9]
OUTPUTS = _along_both_axes(_evaluation_matrix(TILE).T)  # [25, 49]

# Where Winograd is faster than direct convolution, in ONNX graphs and in torch alike.
MIN_CHANNELS = 128  # with fewer, the transforms cost more than the products save
MIN_AREA = 1600  # on a smaller feature map, reading the transformed filters costs more than they save
