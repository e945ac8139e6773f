"""Affine warps in the coordinates that GDAL and boxes use. It needs only OpenCV."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from aerofield.tiling.grid import Shape

TIE_BREAK = 0.002
"""Pixels. It makes nearest-neighbour ties fall the same way in files that adjoin."""


def warp(
    image: NDArray[Any],
    matrix: NDArray[np.floating],
    shape: Shape,
    interpolation: int = cv2.INTER_LINEAR,
    border: int = cv2.BORDER_CONSTANT,
) -> NDArray[Any]:
    """Resample an image (rows, cols[, channels]) to ``shape``.

    ``matrix`` (2, 3) takes (x, y) in the result to (x, y) in the image. In both, (0, 0) is the top
    left corner of the first pixel, where OpenCV would put its middle.

    >>> flip = np.array([[-1.0, 0, 3], [0, 1, 0]])
    >>> warp(np.array([[1, 2, 3]], np.uint8), flip, (1, 3)).tolist()
    [[3, 2, 1]]
    """
    shifted = matrix.astype(float)
    shifted[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
    if interpolation == cv2.INTER_NEAREST:
        shifted[:, 2] += TIE_BREAK
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, shifted, shape[::-1], flags=flags, borderMode=border))
