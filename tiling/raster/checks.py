"""Refusing a raster by its header, before any time or memory is spent on its pixels."""

import math
import os

import numpy as np
from rasterio.io import DatasetReader

from aerofield.errors import SceneError
from aerofield.tiling.raster.gdal import block_place, is_remote, redact_url

MAX_SIDE = 10_000_000
MAX_EXPANSION = 1000
"""Deflate shrinks even a blank image by no more than about this."""
LARGE_BLOCK_BYTES, LARGE_STRIPED_BYTES = 256 << 20, 2 << 30
"""Below these, a file may expand as much as it likes."""
MAX_BLOCK_BYTES = 4 << 30
TIFF_INDEX_BYTES = 4
"""The least that a TIFF spends on a block, even on one that it leaves out."""


def refuse_unusable(dataset: DatasetReader, path: str) -> None:
    """Refuse what is no optical image, or is larger than any."""
    name = redact_url(path)
    if not dataset.count:
        parts = [redact_url(part) for part in dataset.subdatasets]
        remedy = f"name one, as in {parts[0]}" if parts else "give one"
        raise SceneError(f"{name} is not a single image: {remedy}")
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise SceneError(f"{name} holds complex numbers, as radar does: give an optical image")
    if max(dataset.shape) > MAX_SIDE:
        raise SceneError(f"{name} is over {MAX_SIDE:,} pixels on a side: scan it in parts")


def refuse_oversized(dataset: DatasetReader, path: str, is_striped: bool) -> None:
    """Refuse a file that has to be unpacked whole, or in huge blocks, to far more than it holds."""
    pixel = np.dtype(dataset.dtypes[0]).itemsize
    is_interleaved = dataset.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE") == "PIXEL"
    block = math.prod(dataset.block_shapes[0]) * pixel * (dataset.count if is_interleaved else 1)
    whole = math.prod(dataset.shape) * pixel * dataset.count if is_striped else 0
    credible = MAX_EXPANSION * os.path.getsize(path) if os.path.isfile(path) else math.inf
    if dataset.driver != "VRT" and (
        block > min(max(credible, LARGE_BLOCK_BYTES), MAX_BLOCK_BYTES)
        or whole > max(credible, LARGE_STRIPED_BYTES)
    ):
        raise SceneError(
            f"{redact_url(path)} would unpack to {max(block, whole) / 1e9:,.1f} GB at once: if it "
            "is not damaged, convert it with gdal_translate -co TILED=YES -co SPARSE_OK=YES"
        )


def refuse_truncated(dataset: DatasetReader, path: str) -> None:
    """Refuse a download that stopped short, where the header says how long the file should be."""
    if not is_remote(path) and os.path.isfile(path) and _is_short(dataset, os.path.getsize(path)):
        raise SceneError(f"{redact_url(path)} is truncated: copy or download it again")


def _is_short(dataset: DatasetReader, size: int) -> bool:
    if dataset.driver == "ENVI":  # GDAL reads what is missing as zeros
        header = dataset.tags(ns="ENVI")
        offset = header.get("header_offset", "0").strip()
        pixels = dataset.count * math.prod(dataset.shape) * np.dtype(dataset.dtypes[0]).itemsize
        is_plain = header.get("file_compression", "0").strip() == "0"
        return is_plain and size < pixels + (int(offset) if offset.isdecimal() else 0)
    if dataset.driver == "PCIDSK":  # likewise; its header counts the file's blocks of 512 bytes
        with open(dataset.name, "rb") as file:
            blocks = file.read(32)[16:].strip()
        return blocks.isdigit() and size <= (int(blocks) - 1) * 512
    if dataset.driver == "GTiff":
        rows, cols = dataset.block_shapes[0]
        down, across = math.ceil(dataset.height / rows), math.ceil(dataset.width / cols)
        if across > 1 and down * across * TIFF_INDEX_BYTES > size:
            return True
        return sum(block_place(dataset, dataset.count, down - 1, across - 1)) > size
    return False
