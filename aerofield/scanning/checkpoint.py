"""The progress file: an SQLite database of each finished region, from which a scan resumes."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from safetensors.numpy import load, save

from aerofield.detection.detector import RegionResult
from aerofield.errors import OutputError
from aerofield.files import digest, file_signature
from aerofield.rfa.ellipses import Ellipses
from aerofield.tiling.mosaic import Cells

APPLICATION_ID = b"\xaeFLD"
"""Goes in the database's header, where SQLite leaves four bytes for the purpose."""
KEY_PREFIX = "aerofield-region-"
MARKS = (APPLICATION_ID + bytes(8), KEY_PREFIX.encode(), b"CREATE TABLE findings (key TEXT")
"""Any of these near its start shows a file to be a progress file, however damaged or old."""
MARKS_WITHIN_BYTES = 1 << 16
SETUP = """
    PRAGMA application_id = {application_id};
    PRAGMA journal_mode = {journal};
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS regions (key TEXT PRIMARY KEY, checksum, is_whole, device, content);
    CREATE TABLE IF NOT EXISTS outputs (mark TEXT PRIMARY KEY);
"""


class Checkpoint:
    """A scan's progress. While it is open, no other scan can open the same file.

    A damaged progress file is started again, and a damaged region is scanned again. Any other file
    that has its name is left alone, and a numbered name is used. With no path it is a temporary
    file. It holds no scene's path, since a URL may hold a secret.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        with self._as_output_error():
            for number in count(2):
                if db := _open_if_sound(self.path):
                    break
                assert path and self.path  # a temporary database is always sound
                if _is_progress_file(self.path):
                    self.path.unlink()
                else:
                    self.path = path.with_stem(f"{path.stem}-{number}")
        assert db
        self._db = db

    def device_of(self, key: str) -> str | None:
        """Return the device on which a region was scanned; None if it is still to be scanned.

        A region in which a source failed is still to be scanned.
        """
        if row := self._read(key):
            is_whole, device, _ = row
            return device.decode() if is_whole else None
        return None

    def put(self, key: str, result: RegionResult, device: str) -> None:
        """Save a region's result."""
        row = int(not result.failures), device.encode(), _pack(result)
        query = "REPLACE INTO regions VALUES (?, ?, ?, ?, ?)"
        self._execute(query, KEY_PREFIX + key, _checksum(key, *row), *row)

    def get(self, key: str, paths: Iterable[str]) -> RegionResult:
        """Load a region's result, given the paths of its sources."""
        if not (row := self._read(key)):
            raise OutputError(f"{self._name} was damaged during the scan: run it again")
        return _unpack(row[2], paths)

    def claim(self, output: Path, command: str) -> None:
        """Note that this command wrote ``output``, so that running it again may replace it."""
        self._execute("REPLACE INTO outputs VALUES (?)", _mark(output, command))

    def has_claimed(self, output: Path, command: str) -> bool:
        """Whether ``output`` is as this command left it."""
        return bool(self._execute("SELECT 1 FROM outputs WHERE mark = ?", _mark(output, command)))

    def close(self, keep: bool = False) -> None:
        """Unlock the file, and remove it unless it is to be kept and has something to keep."""
        try:
            anything = "SELECT 1 FROM regions WHERE is_whole UNION ALL SELECT 1 FROM outputs"
            keep = keep and bool(self._execute(anything))
        finally:
            self._db.close()
        if self.path and not keep:
            self.path.unlink(missing_ok=True)

    def _read(self, key: str) -> tuple[int, bytes, bytes] | None:
        """SQLite checks a file's structure but not its values, so each row has a checksum."""
        query = (
            "SELECT CAST(checksum AS INTEGER), CAST(is_whole AS INTEGER), CAST(device AS BLOB), "
            "CAST(content AS BLOB) FROM regions WHERE key = ?"
        )
        row = self._execute(query, KEY_PREFIX + key)
        return row[1:] if row and None not in row and row[0] == _checksum(key, *row[1:]) else None

    def _execute(self, query: str, *values: object) -> Any:
        with self._as_output_error():
            return self._db.execute(query, values).fetchone()

    @property
    def _name(self) -> str:
        return str(self.path or "a temporary file")

    @contextmanager
    def _as_output_error(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if _error_name(error).startswith("SQLITE_BUSY"):
                message = f"Another scan holds {self.path}: wait for it, or give another output"
            else:
                message = (
                    f"Cannot write {self._name} ({error}): "
                    "choose a folder that exists, has room and can be written to"
                )
            raise OutputError(message) from error


def _open_if_sound(path: Path | None) -> sqlite3.Connection | None:
    """Open and lock a new or undamaged progress file. Return None for any other file."""
    # SQLite takes a file of one byte for an empty database.
    if path and path.exists() and (path.is_dir() or path.stat().st_size == 1):
        return None
    application_id = int.from_bytes(APPLICATION_ID, signed=True)
    db = sqlite3.connect(path or "", timeout=0, isolation_level=None)
    is_sound = False
    try:
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        is_ours = db.execute("PRAGMA application_id").fetchone() == (application_id,)
        is_new = not db.execute("SELECT 1 FROM sqlite_master").fetchone()
        if (is_ours or is_new) and db.execute("PRAGMA integrity_check").fetchone() == ("ok",):
            journal = "WAL" if path else "OFF"
            db.executescript(SETUP.format(application_id=application_id, journal=journal))
            # Damage to the schema can leave a valid one with other columns.
            db.execute("SELECT key, checksum, is_whole, device, content FROM regions")
            db.execute("DELETE FROM outputs WHERE mark IS NULL")  # or a read-only header
            is_sound = True
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        is_not_the_file = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")
        if not path or _error_name(error).startswith(is_not_the_file):
            raise
    finally:
        if not is_sound:
            db.close()
    return db if is_sound else None


def _error_name(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


def _is_progress_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(MARKS_WITHIN_BYTES)
    return any(mark in start for mark in MARKS)


def _checksum(key: str, is_whole: int, device: bytes, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(repr((key, is_whole, device)).encode()))


def _mark(output: Path, command: str) -> str:
    size_and_time = file_signature(output)[:2]
    return digest(output.name, size_and_time, command)


def _pack(result: RegionResult) -> bytes:
    """Serialize a result as safetensors. Sources go by the digests of their paths."""
    footprints = {digest(path): shape.wkb_hex for path, shape in result.footprints.items()}
    facts = json.dumps([footprints, list(result.fields)]).encode()
    arrays = {name: getattr(result.ellipses, name) for name in ("votes", "class_ids", "scores")}
    arrays["facts"] = np.frombuffer(facts, np.uint8)
    for side, cells in result.fields.items():
        arrays |= {f"{side}.{name}": column for name, column in cells._asdict().items()}
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def _unpack(content: bytes, paths: Iterable[str]) -> RegionResult:
    arrays = load(content)
    footprints, sides = json.loads(arrays["facts"].tobytes())
    path_of = {digest(path): path for path in paths}
    return RegionResult(
        Ellipses(arrays["votes"], arrays["class_ids"], arrays["scores"]),
        {path_of[name]: shapely.from_wkb(shape) for name, shape in footprints.items()},
        fields={s: Cells(*(arrays[f"{s}.{name}"] for name in Cells._fields)) for s in sides},
    )
