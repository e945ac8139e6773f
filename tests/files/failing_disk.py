"""Watching each write that a command makes, and filling the disk at a chosen one."""

import builtins
import errno
import io
import os
import resource
import sqlite3
import sys
import threading
from contextlib import contextmanager

import pyogrio
import pytest
import rasterio
from pyarrow import parquet

# Libraries that write in native code do so just after one of these.
WRITES = [
    (builtins, "open"),
    (io, "open"),
    (sqlite3, "connect"),
    (pyogrio, "write_arrow"),
    (parquet, "ParquetWriter"),
    (rasterio, "open"),
    *((os, name) for name in ("mkdir", "rename", "replace", "unlink", "rmdir")),
]
RENAMES, REMOVALS = ("rename", "replace"), ("unlink", "rmdir")
CALLERS = ("cli", "errors", "demo.run")
"""These only call the jobs, so a write is the same one whichever of them is above it."""


@contextmanager
def watching_writes(folder, before_write):
    """Call ``before_write(kind, place)`` ahead of each change under a folder, one at a time.

    ``place`` tells the calls in aerofield's code that lead to it.
    """
    process, lock = os.getpid(), threading.Lock()

    def watched(kind, function):
        def call(*args, **kwargs):
            mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
            is_reading = kind == "open" and not set(mode) & set("wax+")
            is_inside = any(str(folder) in str(arg) for arg in args[:2])
            if is_inside and not is_reading and os.getpid() == process:
                with lock:
                    before_write(kind, _place())
            return function(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for module, kind in WRITES:
            patch.setattr(module, kind, watched(kind, getattr(module, kind)))
        yield


def _place():
    frame, lines = sys._getframe(), []
    while frame := frame.f_back:
        package, _, module = frame.f_globals.get("__name__", "").partition(".")
        if package == "aerofield" and not module.startswith(CALLERS):
            lines.append((module, frame.f_lineno))
    return tuple(lines)


@contextmanager
def filling_disk(folder, at, passing):
    """From one write on, no file can grow, whatever library writes it.

    ``at`` is a (kind, place), and ``passing`` the number of such writes that still succeed. Yields
    a list that is empty until the disk has filled.
    """
    limits, seen, filled = resource.getrlimit(resource.RLIMIT_FSIZE), [], []

    def before_write(kind, place):
        if (kind, place) == at:
            seen.append(at)
            if len(seen) == passing + 1:
                filled.append(at)
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
                if kind in RENAMES:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    try:
        with watching_writes(folder, before_write):
            yield filled
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
