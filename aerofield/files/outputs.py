"""The one rule by which every command writes and replaces its outputs."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

from aerofield.errors import OutputError, option
from aerofield.files.folders import merge_back, stamp_folder
from aerofield.files.layers import JOURNALS, copy_database, is_held_open, list_layers
from aerofield.files.signatures import file_signature, is_unedited, stamp
from aerofield.files.staging import as_output_error, flush, lock, staging_dir

KEPT_FOLDER = "aerofield-kept"
"""Beside an output: where the file that it replaced goes, if that may have been edited."""
SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj")
MAX_NOTES = 5


@dataclass(frozen=True)
class _Output:
    """A reserved path. ``target`` is the same with links followed."""

    path: Path
    target: Path
    overwrite: bool
    layers: Collection[str] = ()
    side_files: Sequence[str] = ()
    is_folder: bool = False

    def parts(self, path: Path) -> list[Path]:
        """List the files that make up this output if its main one is ``path``, which is first."""
        suffixes = SHAPEFILE_PARTS if self.path.suffix.lower() == ".shp" else ()
        sides = [path.with_name(path.name + ending) for ending in self.side_files]
        return [path, *map(path.with_suffix, suffixes), *sides]

    def existing(self, path: Path) -> list[Path]:
        return [part for part in self.parts(path) if os.path.lexists(part)]

    def in_the_way(self) -> list[Path]:
        """List the files that only ``overwrite`` may replace. A side file alone is not one."""
        parts = self.parts(self.target)
        return [
            part for part in parts[: len(parts) - len(self.side_files)] if os.path.lexists(part)
        ]

    @property
    def salt(self) -> str:
        """A command vouches only for its own layers, not for those that it carried over."""
        return ",".join(self.layers)


class Outputs:
    """Writes one run's outputs so that nothing of the user's is lost.

    Reserve each path before the work, and write it afterwards::

        with Outputs(overwrite, inputs) as outputs:
            outputs.reserve(path)
            result = work()
            with outputs.write(path) as draft:
                save(result, draft)

    An output appears whole or not at all, and only one run at a time may write it. An existing file
    is replaced only with ``overwrite``, and never if it is an input. Unless it is just as aerofield
    wrote it, it is moved to :data:`KEPT_FOLDER`. All this is checked again when it is replaced.

    Attributes:
        written: The outputs so far.
        kept: Where each replaced file went that may have been edited.
        diverted: Where each result went whose path was taken by the time it was ready.
    """

    def __init__(self, overwrite: bool = False, inputs: Iterable[object] = ()) -> None:
        self.written: list[Path] = []
        self.kept: dict[Path, Path] = {}
        self.diverted: dict[Path, Path] = {}
        self._overwrite = overwrite
        self._inputs: set[Path] = set()
        self._input_ids: set[object] = set()
        self._reserved: dict[Path, _Output] = {}
        self._locked: set[Path] = set()
        self._folder_locks: dict[Path, Path] = {}
        self._locks = ExitStack()
        self._started = time.strftime("%Y-%m-%d_%H%M%S")
        self.protect(inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    def protect(self, inputs: Iterable[object]) -> None:
        """Refuse to replace these files. Whatever is not the path of a local file is ignored."""
        for path in {Path(item) for item in inputs if isinstance(item, str | os.PathLike)}:
            if path not in self._inputs and (identity := _identity(path)):
                self._inputs.add(path)
                self._input_ids.add(identity)
        for output in self._reserved.values():
            self._check_inputs(output)

    def reserve(
        self,
        path: Path,
        overwrite: bool | None = None,
        layers: Collection[str] = (),
        side_files: Sequence[str] = (),
    ) -> None:
        """Lock a file's path, and refuse now whatever would fail or do harm after the work.

        Args:
            path: The file. A shapefile's other parts go with it.
            overwrite: True lets it be replaced even if the run as a whole may not overwrite.
            layers: If it is a GeoPackage, the layers to be written. Its others are carried over.
            side_files: Endings that, added to its name, give files that go with it.
        """
        layers = layers if path.suffix.lower() == ".gpkg" else ()
        target = Path(os.path.realpath(path))
        self._reserve(_Output(path, target, overwrite or self._overwrite, layers, side_files))

    def reserve_folder(self, folder: Path) -> None:
        """Make a folder for many outputs, and take one lock for them all."""
        with as_output_error(folder):
            if not folder.is_dir():
                folder.mkdir()
                self._locks.callback(_remove_if_empty, folder)
        owner = self._folder_locks[folder.resolve()] = folder.resolve() / "aerofield"
        self._lock(owner, folder)

    def reserve_whole_folder(self, folder: Path) -> None:
        """As :meth:`reserve`, for a folder that :meth:`write_folder` will replace as a whole."""
        target = Path(os.path.realpath(folder))
        self._reserve(_Output(folder, target, self._overwrite, is_folder=True))

    @contextmanager
    def write(self, path: Path) -> Iterator[Path]:
        """Yield a draft's path; if the block ends well, the draft replaces the reserved ``path``.

        Read the draft back inside the block if GDAL wrote it: GDAL can miss a full disk.
        """
        output = self._reserved[path]
        target, owner = output.target, self._folder_locks.get(path.parent.resolve())
        with staging_dir(target, owner) as draft:
            draft = draft.with_suffix(path.suffix.lower())
            layers = None
            if output.layers and output.overwrite and target.is_file():
                layers = list_layers(target, output.layers)
            copied = file_signature(target)
            if layers and layers.others:
                copy_database(target, draft)
            yield draft
            for part in output.existing(draft):
                flush(part)
                stamp(part, output.salt)
            only_adds = layers and layers.others and not layers.replaced
            if not self._replace(output, draft, copied if only_adds else None):
                self._divert(output, draft)

    def write_bytes(self, path: Path, content: bytes) -> None:
        """Write the reserved ``path`` from memory."""
        with self.write(path) as draft:
            draft.write_bytes(content)

    @contextmanager
    def write_folder(
        self, folder: Path, own_files: Callable[[Path], Collection[Path]]
    ) -> Iterator[Path]:
        """Yield a folder to fill; if the block ends well, it replaces the reserved ``folder``.

        ``own_files`` lists what an earlier run wrote in a folder. All else that the old folder
        holds stays where it is.
        """
        output = self._reserved[folder]
        target = output.target
        with staging_dir(target) as draft:
            draft.mkdir()
            yield draft
            stamp_folder(draft)
            self._check_inputs(output)
            if not os.path.lexists(target):
                draft.rename(target)
            elif target.is_dir() and (output.overwrite or not os.listdir(target)):
                own = {file.relative_to(target) for file in own_files(target)}
                shutil.copymode(target, draft)
                with self._set_aside([target]) as old:
                    draft.rename(target)
                merge_back(old, target, own)
                self._note_kept(folder, old)
            else:
                self._divert(output, draft)
                return
            self.written.append(folder)

    def keep(self, path: Path) -> None:
        """Move a file that is in the way to :data:`KEPT_FOLDER`, unless it is an input."""
        output = _Output(path, path.parent.resolve() / path.name, overwrite=True)
        self._check_inputs(output)
        if is_held_open(path):
            raise OutputError(f"{path} is open in another program: close it, and run again")
        with as_output_error(path), self._set_aside([output.target]) as kept:
            self.kept[path] = kept

    def notes(self) -> list[str]:
        """Say where the replaced files went that may have been edited."""
        if len(self.kept) > MAX_NOTES:
            folders = ", ".join(sorted({str(kept.parent) for kept in self.kept.values()}))
            return [f"{len(self.kept):,} old files may have been edited, and are kept in {folders}"]
        return [
            f"Files of the old {path} may have been edited, and are kept in {kept}"
            if kept.is_dir()
            else f"The old {path} may have been edited, and is kept as {kept}"
            for path, kept in self.kept.items()
        ]

    def errors(self) -> list[str]:
        """Say which results are not at the path that was asked for."""
        return [
            f"{path} is open in another program, or appeared during the run, so the result is in "
            f"{spare}: rename it when you are ready"
            for path, spare in self.diverted.items()
        ]

    def _reserve(self, output: _Output) -> None:
        path, target = output.path, output.target
        if path.parent.resolve() not in self._folder_locks:
            self._lock(target, path)
        with as_output_error(path):
            in_the_way = _check_folder(output) if output.is_folder else _check_file(output)
            self._check_inputs(output)
        if in_the_way and not output.overwrite:
            raise OutputError(
                f"{in_the_way} exists: add {option('overwrite', True)} to replace it, "
                "or give another name"
            )
        if output.layers and target.exists():
            list_layers(target, output.layers)
        self._reserved[path] = output

    def _lock(self, target: Path, shown: Path) -> None:
        if not target.name:
            raise OutputError(f"{shown} cannot be replaced: give a name inside it")
        if target not in self._locked:
            self._locks.enter_context(lock(target, shown))
            self._locked.add(target)

    def _check_inputs(self, output: _Output) -> None:
        if output.is_folder:
            places = (p for path in self._inputs for p in (path.resolve(), path.parent.resolve()))
            if any(place.is_relative_to(output.target) for place in places):
                raise OutputError(f"{output.path} holds one of the inputs: give another folder")
        for part in output.parts(output.target):
            if _identity(part) in self._input_ids:
                raise OutputError(
                    f"{output.path if part == output.target else part} is one of the inputs, or a "
                    "file that an input needs: give the output another name"
                )

    def _replace(self, output: _Output, draft: Path, included: tuple[int, ...] | None) -> bool:
        """Put the draft in place, unless the place is taken. Return whether it is there.

        ``included`` is the signature of the old file, if the draft holds all that it held.
        """
        target, old = output.target, output.existing(output.target)
        self._check_inputs(output)
        if (output.in_the_way() and not output.overwrite) or not all(map(Path.is_file, old)):
            return False
        if old and output.layers and is_held_open(target):
            return False
        must_keep = file_signature(target) != included and not all(
            is_unedited(part, output.salt) for part in old
        )
        with suppress(OSError):  # there may be no old file, or no modes on this file system
            for part in output.existing(draft):
                shutil.copymode(target, part)
        try:
            for part in old[1:] if os.name == "nt" else ():
                part.open("rb+").close()  # fail before any part is replaced
            if must_keep:
                with self._set_aside(old) as kept:
                    _move_parts(output, draft, target)
                self._note_kept(output.path, kept)
            else:
                _move_parts(output, draft, target)
        except PermissionError:  # how Windows says that a file is open
            return False
        self.written.append(output.path)
        return True

    def _divert(self, output: _Output, draft: Path) -> None:
        names = (output.path.with_stem(f"{output.path.stem}-{number}") for number in count(2))
        beside = (name for name in names if name not in self._reserved)
        spare = next(name for name in beside if not output.existing(name))
        _move_parts(output, draft, spare)
        self.diverted[output.path] = spare
        self.written.append(spare)

    @contextmanager
    def _set_aside(self, paths: list[Path]) -> Iterator[Path]:
        """Move files to the kept folder, and back if the block fails. Yield the first's place."""
        endings = (f"_{number}" if number > 1 else "" for number in count(1))
        folders = (paths[0].parent / KEPT_FOLDER / f"{self._started}{end}" for end in endings)
        folder = next(f for f in folders if not any(os.path.lexists(f / p.name) for p in paths))
        moved = []
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for path in paths:
                path.rename(folder / path.name)
                moved.append(path)
            yield folder / paths[0].name
        except BaseException:
            for path in moved:
                os.replace(folder / path.name, path)
            _remove_if_empty(folder, folder.parent)
            raise

    def _note_kept(self, path: Path, kept: Path) -> None:
        if os.path.lexists(kept):
            self.kept[path] = kept
        else:
            _remove_if_empty(kept.parent, kept.parent.parent)


def _check_file(output: _Output) -> Path | None:
    """Refuse a path that is no plain file. Return the first of its parts that is in the way."""
    old = output.in_the_way()
    for part in output.existing(output.target):
        if not part.is_file():
            kind = "a folder" if part.is_dir() else "not a plain file"
            raise OutputError(f"{part} is {kind}: give a file's name")
    return output.path if output.target in old else next(iter(old), None)


def _check_folder(output: _Output) -> Path | None:
    """Refuse a folder that cannot be renamed. Return it if it holds anything."""
    path, target = output.path, output.target
    if not target.exists():
        return None
    if not target.is_dir():
        raise OutputError(f"{path} is a file: give a folder's name")
    if os.path.ismount(target) or Path.cwd().is_relative_to(target):
        raise OutputError(f"{path} is in use, so it cannot be replaced: name a folder inside it")
    return path if os.listdir(target) else None


def _move_parts(output: _Output, draft: Path, target: Path) -> None:
    """Rename a draft's files, the main one last, and remove old parts that it does not have."""
    if output.layers and not target.exists():
        for suffix in JOURNALS:  # SQLite would replay a deleted file's journal into the new one
            Path(f"{target}{suffix}").unlink(missing_ok=True)
    for new, old in reversed(list(zip(output.parts(draft), output.parts(target), strict=True))):
        if new == draft or new.exists():
            os.replace(new, old)
        else:
            old.unlink(missing_ok=True)


def _identity(path: Path) -> object:
    """Return what is the same for all the names of one file, or None if there is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _remove_if_empty(*folders: Path) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
