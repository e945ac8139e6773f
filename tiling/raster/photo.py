"""What a camera wrote into a photo: the scale of a drone's frame, and which way up it is shown."""

import math
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader

from aerofield.geo.crs import Points
from aerofield.tiling.grid import Shape

HEIGHT_TAGS = ("AboveGroundAltitude", "RelativeAltitude")
"""XMP, in metres: Parrot's and senseFly's, then that of DJI and those who follow it."""
PITCH_TAGS = ("GimbalPitchDegree", "CameraPitchDegree", "GimbalPitch")
"""XMP, in degrees; -90 is straight down."""
MIN_HEIGHT, MAX_HEIGHT = 5, 10_000
"""Metres. Lower than this, the height above take-off says little about the ground below."""
MAX_TILT = 35
"""Degrees from straight down. Beyond it, no one scale fits the frame."""
FILM_DIAGONAL_MM = math.hypot(36, 24)
MILLIMETRES_IN = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
"""By EXIF's FocalPlaneResolutionUnit."""
ORIENTATION_TAG = 0x0112
NUMBER = r"([-+]?\d{1,12}(?:\.\d+)?)(?:/(\d{1,12}))?"


def camera_tags(dataset: DatasetReader) -> dict[str, str]:
    """Return a photo's EXIF tags by their names, such as ``FocalLength``."""
    tags = dataset.tags() | dataset.tags(ns="EXIF")
    return {key[5:]: value for key, value in tags.items() if key.startswith("EXIF_")}


def photo_gsd(dataset: DatasetReader) -> float | None:
    """Estimate the metres a pixel at the middle of a drone's photo, from its height and lens.

    None if the file does not give both, or if the camera did not point down.
    """
    if not (focal_length := _focal_length(camera_tags(dataset), dataset.shape)):
        return None
    xmp = dataset.tags(ns="xml:XMP").get("xml:XMP", "")
    height, pitch = _xmp_number(xmp, HEIGHT_TAGS), _xmp_number(xmp, PITCH_TAGS)
    tilt = 0 if pitch is None else abs(pitch + 90)
    if height is None or not MIN_HEIGHT <= height <= MAX_HEIGHT or tilt > MAX_TILT:
        return None
    return height / math.cos(math.radians(tilt)) / focal_length


def _focal_length(exif: Mapping[str, str], shape: Shape) -> float:
    """In the photo's pixels as it is now, which may have been resized; 0 if unknown."""

    def number(name: str) -> float:
        found = re.search(r"\d+(\.\d+)?(e[-+]\d+)?", exif.get(name, ""))
        return float(found[0]) if found else 0

    if equivalent := number("FocalLengthIn35mmFilm"):
        return equivalent / FILM_DIAGONAL_MM * math.hypot(*shape)
    unit = MILLIMETRES_IN.get(int(number("FocalPlaneResolutionUnit")), MILLIMETRES_IN[2])
    original = max(number("PixelXDimension"), number("PixelYDimension")) or max(shape)
    return number("FocalLength") * number("FocalPlaneXResolution") / unit * max(shape) / original


def _xmp_number(xmp: str, names: tuple[str, ...]) -> float | None:
    """The first of these properties that is there, as an attribute or an element."""
    for name in names:
        if found := re.search(rf""":{name}\s*(?:=\s*["']|>)\s*{NUMBER}""", xmp):
            return float(found[1]) / (int(found[2] or 1) or math.inf)
    return None


def exif_orientation(path: str | Path) -> int:
    """Return an image's EXIF orientation, from 1 (shown as it is stored) to 8.

    Photo viewers and labelling tools obey it. GDAL and QGIS do not, so scans do not either.
    """
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            # Not the PNG reader's own method, which decodes the whole image to look behind it.
            orientation = Image.Image.getexif(image).get(ORIENTATION_TAG, 1)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return 1  # it is no photo
    return int(orientation) if orientation in range(1, 9) else 1


def displayed_shape(shape: Shape, orientation: int) -> Shape:
    """Return the rows and columns of an image as it is displayed, given those that are stored."""
    return (shape[1], shape[0]) if orientation > 4 else shape


def displayed_to_stored(points: Points, stored_shape: Shape, orientation: int) -> Points:
    """Convert pixels (..., 2) on an image as it is displayed to the pixels that are stored.

    Orientations 2, 4, 5 and 7 are mirror images, which reverse a ring's direction.

    >>> displayed_to_stored(np.array([10.0, 0.0]), (100, 200), 6).tolist()
    [0.0, 90.0]
    """
    points = points[..., ::-1] if orientation > 4 else points
    is_flipped = orientation in (2, 3, 7, 8), orientation in (3, 4, 6, 7)
    return np.where(is_flipped, np.subtract(stored_shape[::-1], points), points)
