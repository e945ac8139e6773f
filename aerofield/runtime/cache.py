"""Converted and compiled models, kept between runs. Losing any of it costs only time."""

import os
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from platformdirs import user_cache_path

from aerofield.errors import OutputError
from aerofield.files import atomic_write, digest

PATIENCE_SECONDS = 120


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    folder = Path(os.environ.get("AEROFIELD_CACHE") or user_cache_path("aerofield"))
    path = folder / digest(key)
    if content := _load(path):
        return content
    from filelock import FileLock

    with ExitStack() as turn:
        # Workers that start together wait for one conversion. A read-only home has no cache.
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            turn.enter_context(FileLock(path.with_suffix(".lock"), PATIENCE_SECONDS))
        if content := _load(path):
            return content
        content = make()
        with suppress(OutputError), atomic_write(path) as draft:
            draft.write_bytes(_checksum(content) + content)
    return content


def _load(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return content if stored[:4] == _checksum(content := stored[4:]) else None


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
