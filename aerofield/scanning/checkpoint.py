"""A job's progress: what each finished region holds. Opening it locks the output."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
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

SETUP = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = {journal};
    PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS findings (key TEXT PRIMARY KEY, is_whole, facts, arrays);
    CREATE TABLE IF NOT EXISTS outputs (mark TEXT PRIMARY KEY);
    COMMIT;
"""


class Checkpoint:
    """With no path it is a temporary file, gone when the process is."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        with self._explained():
            try:
                self._db = self._connect()
            except sqlite3.DatabaseError as error:
                if not path or error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                    raise
                path.unlink()
                self._db = self._connect()

    def _connect(self) -> sqlite3.Connection:
        # Arrow may pull results from a thread of its own, while this one waits.
        db = sqlite3.connect(self.path or "", 0, isolation_level=None, check_same_thread=False)
        try:
            db.executescript(SETUP.format(journal="WAL" if self.path else "OFF"))
        except sqlite3.Error:
            db.close()
            raise
        return db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                message = f"Another scan holds {self.path}: wait for it, or give another output"
            else:
                place = self.path or "a temporary file"
                message = f"Cannot keep progress in {place} ({error}): free some room and run again"
            raise OutputError(message) from error

    def _row(self, query: str, *values: object) -> Any:
        with self._explained():
            return self._db.execute(query, values).fetchone()

    def has(self, key: str) -> bool:
        """Whether the region is done. One in which a source failed is to be tried again."""
        return bool(self._row("SELECT 1 FROM findings WHERE key = ? AND is_whole", key))

    def put(self, key: str, found: RegionResult) -> None:
        footprints = {path: shape.wkb_hex for path, shape in found.footprints.items()}
        facts = json.dumps([footprints, list(found.fields)])
        arrays = {name: getattr(found.ellipses, name) for name in ("votes", "class_ids", "scores")}
        for side, cells in found.fields.items():
            arrays |= {f"{side}.{name}": column for name, column in cells._asdict().items()}
        packed = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        self._row(
            "REPLACE INTO findings VALUES (?, ?, ?, ?)", key, not found.failures, facts, packed
        )

    def get(self, key: str) -> RegionResult:
        if not (row := self._row("SELECT facts, arrays FROM findings WHERE key = ?", key)):
            return RegionResult()
        (footprints, sides), arrays = json.loads(row[0]), load(row[1])
        return RegionResult(
            Ellipses(arrays["votes"], arrays["class_ids"], arrays["scores"]),
            {path: shapely.from_wkb(shape) for path, shape in footprints.items()},
            fields={s: Cells(*(arrays[f"{s}.{name}"] for name in Cells._fields)) for s in sides},
        )

    def claim(self, output: Path, command: str) -> None:
        """Note that this command wrote ``output``, so that running it again may replace it."""
        self._row("REPLACE INTO outputs VALUES (?)", _mark(output, command))

    def has_claimed(self, output: Path, command: str) -> bool:
        return bool(self._row("SELECT 1 FROM outputs WHERE mark = ?", _mark(output, command)))

    def close(self, keep: bool = False) -> None:
        """Unlock; and remove the file unless it is to be kept and has something to keep."""
        try:
            anything = "SELECT 1 FROM findings WHERE is_whole UNION ALL SELECT 1 FROM outputs"
            keep = keep and bool(self._row(anything))
        finally:
            self._db.close()
        if self.path and not keep:
            self.path.unlink(missing_ok=True)


def _mark(output: Path, command: str) -> str:
    return digest(output.name, file_signature(output)[:2], command)
