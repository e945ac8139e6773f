"""A folder of patches that appears whole or not at all, and replaces only its own kind."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from aerofield.datasets.files import entries
from aerofield.datasets.formats.dota import LABELLED_CLASSES_FILE, PATCHES_FILE
from aerofield.errors import OutputError
from aerofield.files import remove_stale_drafts, staging_dir
from aerofield.patches.output import INDEX_FILE

OWN_NAMES = {"images", "labelTxt", INDEX_FILE, PATCHES_FILE, LABELLED_CLASSES_FILE}


def check_folder(folder: Path, overwrite: bool, inputs: Iterable[str | Path]) -> None:
    if not folder.exists():
        return
    real = folder.resolve()
    if not folder.is_dir():
        raise OutputError(f"{folder} is a file: give a folder's name")
    if any(Path(path).resolve().is_relative_to(real) for path in inputs):
        raise OutputError(f"{folder} holds one of the inputs: give another folder")
    if os.path.ismount(real) or Path.cwd().is_relative_to(real):
        raise OutputError(f"{folder} is in use, so it cannot be replaced: name a folder inside it")
    if os.listdir(folder) and not overwrite:
        raise OutputError(f"{folder} exists: add --overwrite to replace it, or give another name")
    if stranger := next(_not_ours(folder), None):
        raise OutputError(
            f"{stranger} was not written by `aerofield tile`: move it, or give another folder"
        )


def _not_ours(folder: Path) -> Iterator[Path]:
    is_marked = (folder / PATCHES_FILE).exists()
    for entry in entries(folder):
        if entry.name in ("train", "val") and entry.is_dir():
            yield from _not_ours(entry)
        elif not (is_marked and entry.name in OWN_NAMES):
            yield entry


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """Yield a folder to fill; it becomes ``folder`` if the block ends well."""
    folder = folder.resolve()
    remove_stale_drafts(folder)
    with staging_dir(folder) as draft:
        draft.mkdir()
        yield draft
        old = draft.with_name(f"{draft.name}.old")
        try:
            if folder.exists():
                folder.rename(old)
            draft.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
