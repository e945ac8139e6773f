"""The on-disk cache of exported and compiled models. Losing any of it costs only time."""

import os
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from platformdirs import user_cache_path

from aerofield.files import digest

LOCK_TIMEOUT_S = 120
MAX_BYTES = 256 << 20
"""Beyond this the least recently used entries are deleted. The default model takes 5 MB."""
SUFFIX = ".aerofield-cache"
"""Only files that end in this are ever deleted, since the user may choose the folder."""


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    """Return the bytes stored under ``repr(key)``, calling ``make`` if they are missing or damaged.

    The folder is ``AEROFIELD_CACHE``, or else the user's cache folder. If it cannot be written to,
    nothing is stored.
    """
    folder = Path(os.environ.get("AEROFIELD_CACHE") or user_cache_path("aerofield"))
    path = folder / f"{digest(key)}{SUFFIX}"
    if content := _load(path):
        return content
    from filelock import FileLock

    with ExitStack() as lock:
        # Workers that start together wait for one of them to make it.
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            lock.enter_context(FileLock(path.with_suffix(".lock"), LOCK_TIMEOUT_S))
        if content := _load(path):
            return content
        content = make()
        with suppress(OSError):
            _evict(folder, room=MAX_BYTES - len(content))
        # A write that is cut short fails its checksum.
        with suppress(OSError):
            path.write_bytes(_checksum(path, content) + content)
    return content


def _load(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # marks it as recently used
    return content if stored[:4] == _checksum(path, content := stored[4:]) else None


def _checksum(path: Path, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(path.name.encode())).to_bytes(4)


def _evict(folder: Path, room: int) -> None:
    """Keep the most recently used entries that fit in ``room`` bytes."""
    entries = {path: path.stat() for path in folder.glob(f"*{SUFFIX}")}
    for path in sorted(entries, key=lambda path: entries[path].st_mtime_ns, reverse=True):
        room -= entries[path].st_size
        if room < 0:
            path.unlink(missing_ok=True)
            path.with_suffix(".lock").unlink(missing_ok=True)
