"""Telling whether a file has changed."""

import hashlib
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

SECOND_NS = 10**9
TICK_NS = 100
"""The finest modification time that NTFS and SMB store; ext4, XFS and APFS store finer ones."""
CHUNK_BYTES = 2**20


def digest(*facts: object) -> str:
    """Hash the ``repr`` of some values into 32 hexadecimal digits."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def file_signature(path: Path | str) -> tuple[int, ...]:
    """Return a file's size, modification time and change time, or ``()`` if there is no file.

    The change time moves even when the modification time is put back.
    """
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp(path: Path, salt: str = "") -> None:
    """Store a checksum of a finished file in the fraction of a second of its modification time.

    That works in any format and needs no side file or database. An edit keeps the match by a
    chance of one in ten million. A copy, or a file system with coarse times, loses the stamp, and
    the file then counts as edited, which is the safe side.
    """
    fraction, now = _checksum_ns(path, salt), time.time_ns()
    with suppress(OSError):  # some network mounts do not let times be set
        os.utime(path, ns=(now, now - (now - fraction) % SECOND_NS))


def is_unedited(path: Path, salt: str = "") -> bool:
    """Tell whether a file is still as it was when :func:`stamp` saw it, with the same ``salt``."""
    try:
        fraction = path.stat().st_mtime_ns % SECOND_NS
        return path.is_file() and fraction == _checksum_ns(path, salt)
    except OSError:
        return False


def _checksum_ns(path: Path, salt: str) -> int:
    checksum = zlib.crc32(f"aerofield {salt}".encode())
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum * TICK_NS % SECOND_NS
