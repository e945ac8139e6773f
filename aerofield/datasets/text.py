"""What the label formats that are text have in common."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from aerofield.errors import DatasetError, error_summary


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise DatasetError(
            f"Cannot read {path} ({error_summary(error)}): save it as UTF-8"
        ) from error
    except OSError as error:
        raise DatasetError(f"Cannot read {path} ({error.strerror}): check the path") from error


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with the numbers that an editor gives them."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if line.strip():
            yield number, line.strip()


def finite_numbers(words: Sequence[Any], count: int) -> list[float]:
    numbers = [float(word) for word in words]
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise ValueError(words)
    return numbers


def whole_number(word: Any) -> int:
    """Arrays and spreadsheets write 3 as 3.0."""
    if not (number := float(word)).is_integer() or not 0 <= number < 2**63:
        raise ValueError(word)
    return int(number)
