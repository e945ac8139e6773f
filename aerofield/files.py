"""Files that appear whole or not at all, and how to tell that one has changed."""

import glob
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aerofield.errors import OutputError


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def file_signature(path: Path | str) -> tuple[int, ...]:
    """Changes when the file does, even if its modification time is put back."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path | str] = ()) -> None:
    """Refuse now whatever would fail, or do harm, once the work is done."""
    if path.is_dir():
        raise OutputError(f"{path} is a folder: give a file's name")
    if path.exists():
        if any(os.path.exists(source) and path.samefile(source) for source in inputs):
            raise OutputError(f"{path} is one of the inputs: give the output another name")
        if not overwrite:
            raise OutputError(f"{path} exists: add --overwrite to replace it, or give another name")
    with _as_output_error(path), tempfile.TemporaryFile(dir=path.resolve().parent):
        pass


@contextmanager
def staging_dir(path: Path) -> Iterator[Path]:
    """Yield a path of the same name, in a folder beside it that is removed afterwards."""
    with (
        _as_output_error(path),
        tempfile.TemporaryDirectory("", _prefix(path), path.parent) as folder,
    ):
        yield Path(folder, path.name)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it becomes ``path`` if the block ends well."""
    path = path.resolve()
    with staging_dir(path) as draft:
        yield draft
        move_into_place(draft, path)


def move_into_place(draft: Path, path: Path) -> None:
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if path.exists():
        shutil.copymode(path, draft)
    os.replace(draft, path)


def remove_stale_drafts(path: Path) -> None:
    """Clear up after a run that was killed while it wrote ``path``."""
    for folder in path.parent.glob(glob.escape(_prefix(path)) + "*"):
        shutil.rmtree(folder, ignore_errors=True)


def _prefix(path: Path) -> str:
    return f".aerofield-{digest(path.name)[:8]}-"


@contextmanager
def _as_output_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {path} ({error.strerror or error}): "
            "choose a folder that exists, has room and can be written to"
        ) from error
