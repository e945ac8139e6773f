"""Paths that pyogrio can be given. It takes ``!`` and ``;`` in any path for parts of a URL."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from aerofield.files import as_unicode


def _is_plain(path: Path) -> bool:
    return not set("!;?#") & set(str(path)) and as_unicode(str(path)) == str(path)


@contextmanager
def readable(path: Path) -> Iterator[Path]:
    """The file, or a copy of it and its sidecars under a plain name."""
    if _is_plain(path) or not path.is_file():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="aerofield-") as folder:
        for part in filter(Path.is_file, path.parent.glob(f"{glob.escape(path.stem)}.*")):
            shutil.copy(part, Path(folder, "copy" + part.name.removeprefix(path.stem)))
        yield Path(folder, f"copy{path.suffix}")


@contextmanager
def writable(path: Path) -> Iterator[Path]:
    """The path, or a plain one whose file and sidecars are moved there afterwards."""
    if _is_plain(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="aerofield-") as folder:
        plain = Path(folder, f"draft{path.suffix}")
        if path.exists():
            shutil.copy(path, plain)
        yield plain
        for part in Path(folder).iterdir():
            shutil.copyfile(part, path.with_suffix(part.suffix))
