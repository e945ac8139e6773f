"""Noticing damage to a model file.

Since format 4 a file holds the CRC-32 of all its other bytes. An older one can only be compared
with the released files, and searched for values that training does not produce.
"""

import json
import re
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load

UNSEALED = "00000000"
"""What stands in the metadata's ``crc32`` until :func:`seal` fills it in."""
SECTOR = 512
"""The least that a disk loses at once, in bytes."""
DEAD_WEIGHT = 1e-3
"""A convolution's filter with no weight above this may be on its way to zero."""
RELEASED = {0x1059684D: 0x59822CFC, 0x603F8A1E: 0xE6AB012F}
"""The CRC-32 of the header and of the whole of 0.2.0's ``default`` and ``accurate``."""

_CHECKSUM = re.compile(rb'\\"crc32\\": \\"([0-9a-f]{8})')


def header_end(content: bytes) -> int:
    """Return where a safetensors file's JSON header ends and its tensors begin."""
    return 8 + int.from_bytes(content[:8], "little")


def read_header(content: bytes) -> dict[str, Any]:
    """Return each tensor's ``dtype``, ``shape`` and ``data_offsets``, by its name."""
    header: dict[str, Any] = json.loads(content[8 : header_end(content)])
    header.pop("__metadata__", None)
    return header


def seal(content: bytes) -> bytes:
    """Return a model file with its checksum filled in."""
    place, checksum = _checksum(content)
    view = memoryview(content)
    return b"".join([view[: place.start], checksum, view[place.stop :]])


def is_intact(content: bytes, has_checksum: bool) -> bool:
    """Return whether a well-formed safetensors file is, as far as can be told, as it was saved."""
    if has_checksum:
        place, checksum = _checksum(content)
        return content[place] == checksum
    if released := RELEASED.get(zlib.crc32(content[: header_end(content)])):
        return zlib.crc32(content) == released
    return _is_plausible(content)


def _checksum(content: bytes) -> tuple[slice, bytes]:
    """Return where the checksum's digits lie, and what they should be."""
    if not (found := _CHECKSUM.search(content, 0, header_end(content))):
        raise ValueError("its checksum is unreadable")
    (start, stop), view = found.span(1), memoryview(content)
    return slice(start, stop), b"%08x" % zlib.crc32(view[stop:], zlib.crc32(view[:start]))


def _is_plausible(content: bytes) -> bool:
    """Return whether all weights are finite, and zero only where training can leave them so."""
    size = len(content) // SECTOR * SECTOR
    is_zero = ~np.frombuffer(content, np.uint8, size).reshape(-1, SECTOR).any(axis=1)
    starts, header = np.flatnonzero(is_zero) * SECTOR - header_end(content), read_header(content)
    for name, tensor in load(content).items():
        first, last = header[name]["data_offsets"]
        inside = starts[(starts >= first) & (starts + SECTOR <= last)] - first
        if not np.isfinite(tensor).all() or (name.endswith("running_var") and not tensor.any()):
            return False
        if tensor.ndim == 4 and len(inside) and _cuts_a_live_filter(tensor, inside):
            return False
    return True


def _cuts_a_live_filter(weights: NDArray[Any], sectors: NDArray[np.int64]) -> bool:
    """Return whether a sector of zeros, given by its first byte, begins or ends in a live filter.

    A whole filter can die in training and underflow to zero, but not a long part of one.
    """
    is_live = np.abs(weights).max(axis=(1, 2, 3)) > DEAD_WEIGHT
    ends = np.concatenate([sectors, sectors + SECTOR - 1])
    return bool(is_live[ends // weights[0].nbytes].any())
