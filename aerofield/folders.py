"""Listing the files in a user's folders."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from aerofield.errors import AerofieldError, SceneError

CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "aerofield-kept"}
"""Folders of archivers and file managers, and the one where replaced outputs are kept."""


def is_clutter(name: str) -> bool:
    """Tell whether a file or folder of this name is hidden, or was left by some program."""
    return name.startswith(".") or name.lower() in CLUTTER


def list_folder(folder: Path, error: type[AerofieldError] = SceneError) -> list[Path]:
    """List a folder's files and subfolders by name, without clutter. A file holds nothing.

    Raises ``error`` if the folder cannot be read.
    """
    try:
        names = os.listdir(folder) if folder.is_dir() else []
    except OSError as cause:
        raise error(f"Cannot list {folder} ({cause.strerror}): check its permissions") from cause
    return [folder / name for name in sorted(names) if not is_clutter(name)]


def walk_files(folder: Path, error: type[AerofieldError] = SceneError) -> Iterator[Path]:
    """Yield the files under a folder, to any depth, without clutter.

    Links are followed, except to a folder that has been listed already or that lies above this one.
    """
    seen = set(folder.resolve().parents)
    pending = deque([folder])
    while pending:
        current = pending.popleft()
        if (real := current.resolve()) in seen:
            continue
        seen.add(real)
        subfolders = []
        for entry in list_folder(current, error):
            if not os.path.isdir(entry):
                yield entry
            elif entry.is_symlink():
                pending.append(entry)  # last, so that a folder is known by its real name
            else:
                subfolders.append(entry)
        pending.extendleft(reversed(subfolders))
