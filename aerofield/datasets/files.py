"""Reading label files: their text, JSON and XML, and the numbers in them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from aerofield.errors import DatasetError, error_summary

MAX_FILE_BYTES = 2**30
"""Over twice the size of COCO's largest file."""
MAX_NUMBER = 1e12
"""Far beyond any coordinate, but small enough that products of them do not overflow."""
HEAD_BYTES = 2**16


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """Read a whole file, unless it has more than ``limit`` bytes."""
    with _reading(path):
        if path.stat().st_size > limit:
            raise DatasetError(f"{path} is over the limit of {limit / 2**20:,g} MB: split it")
        return path.read_bytes()


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Read a UTF-8 file, with every kind of line end turned into a newline."""
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise DatasetError(f"{path} is not UTF-8 text: save it as UTF-8 (in Excel, 'CSV UTF-8')")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_head(path: Path) -> str:
    """Read enough of a file to tell its format by."""
    with _reading(path), path.open("rb") as stream:
        return stream.read(HEAD_BYTES).decode("utf-8-sig", "replace").lstrip()


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, stripped, with the numbers that an editor gives them."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield number, line.strip()


def read_json(path: Path) -> Any:
    """Parse a JSON file."""
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise DatasetError(
            f"{path}, line {error.lineno}, is not valid JSON ({error.msg}): correct it"
        ) from None
    except (RecursionError, ValueError) as error:
        raise DatasetError(f"Cannot read {path} ({error_summary(error)}): correct it") from None


def read_xml(path: Path) -> ElementTree.Element:
    """Parse an XML file. Its tags lose their namespaces and their capitals."""
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DatasetError(
            f"Cannot read {path} ({error_summary(error)}): correct its XML, and save it as UTF-8"
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def finite_numbers(words: Iterable[Any], count: int | None = None) -> list[float]:
    """Parse numbers, and raise ValueError unless they are finite and ``count`` many."""
    numbers = [float(word) for word in words]
    if count not in (None, len(numbers)) or not all(abs(n) < MAX_NUMBER for n in numbers):
        raise ValueError(words)
    return numbers


def whole_number(word: Any) -> int:
    """Parse a count or an index, which arrays and spreadsheets may write as 3.0."""
    (number,) = finite_numbers([word], 1)
    if not number.is_integer() or number < 0:
        raise ValueError(word)
    return int(number)


@contextmanager
def malformed(message: str) -> Iterator[None]:
    """Raise ``message`` if the block meets a missing key, or a value of the wrong type or form."""
    try:
        yield
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise DatasetError(message) from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DatasetError(f"Cannot read {path} ({error.strerror}): check the path") from error
