"""Replacing a whole folder without losing what was added to it or edited in it."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from aerofield.files.signatures import is_unedited, stamp


def stamp_folder(folder: Path) -> None:
    """Stamp every file under a folder."""
    for parent, _, names in os.walk(folder):
        for name in names:
            stamp(Path(parent, name))


def merge_back(old: Path, new: Path, own: Collection[Path]) -> None:
    """Move what was added to the ``old`` folder into the ``new`` one, and delete what is unedited.

    ``own`` holds the relative paths of the files that aerofield wrote in ``old``. What is left in
    ``old`` was edited, or has a name that ``new`` uses too. If nothing is left, ``old`` is removed.
    """
    own_folders = {parent for file in own for parent in file.parents}
    unedited, visited = [], [Path()]
    for folder in visited:
        for name in os.listdir(old / folder):
            relative = folder / name
            entry, is_taken = old / relative, os.path.lexists(new / relative)
            is_real_folder = entry.is_dir() and not entry.is_symlink()
            if is_real_folder and (relative in own_folders or (new / relative).is_dir()):
                visited.append(relative)
            elif relative in own:
                if not entry.is_symlink() and is_unedited(entry):
                    unedited.append(entry)
            elif not is_taken:
                with suppress(OSError):  # it then stays with the edited files
                    (new / folder).mkdir(parents=True, exist_ok=True)
                    entry.rename(new / relative)
    for file in unedited:
        with suppress(OSError):
            file.unlink()
    for folder in reversed(visited):
        with suppress(OSError):
            (old / folder).rmdir()
