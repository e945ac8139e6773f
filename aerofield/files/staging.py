"""Atomic writes: a file is drafted in a hidden folder beside its place, then renamed."""

import glob
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from aerofield.errors import OutputError, error_summary
from aerofield.files.signatures import digest


@contextmanager
def staging_dir(path: Path, owner: Path | None = None) -> Iterator[Path]:
    """Yield a path of the same name, in a hidden folder beside it that is removed afterwards.

    If the process is killed, the next :func:`lock` of ``owner`` (or else of ``path``) removes it.
    """
    # Not tempfile: on Windows its files keep an owner-only ACL, and it never stops trying in a
    # folder that cannot be written (CPython issues 134587 and 66305).
    folder = path.with_name(f"{_prefix(owner or path)}-{os.urandom(6).hex()}")
    with as_output_error(path):
        try:
            folder.mkdir()
            yield folder / path.name
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it replaces ``path``, unasked, if the block ends well.

    This is for caches and work files. What a user gets goes through ``Outputs``.
    """
    path = path.resolve()
    with staging_dir(path) as draft:
        yield draft
        flush(draft)
        os.replace(draft, path)


def flush(path: Path) -> None:
    """Force a file to disk. Network file systems may report a full disk only now."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def lock(path: Path, shown: Path) -> Iterator[None]:
    """Keep other runs from writing ``path``, and remove the drafts that a killed one left.

    The lock is SQLite's, on an empty hidden file. It is portable and ends with the process, and
    unlike ``flock`` it is not inherited by forked workers, which may outlive a killed run.
    """
    file = path.with_name(f"{_prefix(path)}.lock")
    with as_output_error(shown):
        os.stat(path.parent)
        if not file.exists():
            file.touch()  # gives a better reason than SQLite would
        database = sqlite3.connect(file, timeout=0, isolation_level=None)
    with closing(database):
        with as_output_error(shown):
            try:
                database.execute("PRAGMA journal_mode = OFF")
                database.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise OutputError(
                    f"Another run is writing {shown}: wait for it, or give another output"
                ) from None
        try:
            _remove_stale_drafts(path)
            yield
        finally:
            if os.name == "nt":  # where an open file cannot be removed
                database.close()
            with suppress(OSError):
                file.unlink()


def _remove_stale_drafts(path: Path) -> None:
    """Remove the staging folders of runs that were killed while they wrote ``path``."""
    for folder in path.parent.glob(f"{glob.escape(_prefix(path))}-*"):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def as_output_error(path: Path) -> Iterator[None]:
    """Turn a failure of the disk into one line about ``path``."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error_summary(error)
        raise OutputError(
            f"Cannot write {path} ({cause}): "
            "choose a folder that exists, has room and can be written to"
        ) from error


def _prefix(path: Path) -> str:
    return f".aerofield-{digest(path.name)[:8]}"
