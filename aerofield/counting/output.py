"""Writing the table of counts."""

from pathlib import Path

from aerofield.counting.summary import Counts
from aerofield.files import atomic_write, check_output


def check_counts_path(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Refuse now an output that could not be written."""
    check_output(path, overwrite, inputs)


def write_counts(path: Path, counts: Counts) -> Path:
    """Write the table, and return where it went."""
    with atomic_write(path) as draft:
        counts.table.to_file(draft, layer="counts")
    return path
