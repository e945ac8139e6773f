"""The errors and warnings that aerofield raises on purpose, and how they name an option.

A message is one line: the cause, then the remedy.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_is_in_shell = False


class AerofieldError(Exception):
    """The base class of all aerofield errors."""


class SceneError(AerofieldError):
    """A scene cannot be opened, understood or read."""

    def __init__(self, message: str, path: str | None = None) -> None:
        super().__init__(message)
        self.path = path
        """The file to blame, where several are being read together."""


class OutputError(AerofieldError):
    """A result cannot be written where it was asked for."""


class ModelError(AerofieldError):
    """A model cannot be loaded or run."""


class DatasetError(AerofieldError):
    """A data set, a label file or a detections file is unusable."""


class OptionError(AerofieldError):
    """An option's value makes no sense, alone or beside another."""


class IncompleteScanError(AerofieldError):
    """Part of a scan failed. The rest is done, and written if an output was given."""

    def __init__(
        self, message: str, detections: "GeoDataFrame", failed: list[dict[str, str]]
    ) -> None:
        super().__init__(message)
        self.detections, self.failed = detections, failed


class AerofieldWarning(UserWarning):
    """A result is not all that the caller may expect: a class was left out, for example."""


def option(name: str, value: object = None) -> str:
    """Spell an option for a message, as its reader would type it: a keyword, or a flag.

    ``name`` is the Python keyword. Call this as the message is made, never at import.

    >>> option("min_score"), option("overwrite", True), option("bands", (3, 2, 1))
    ('min_score=', 'overwrite=True', 'bands=(3, 2, 1)')
    >>> with options_as_flags():
    ...     option("min_score"), option("overwrite", True), option("bands", (3, 2, 1))
    ('--min-score', '--overwrite', '--bands 3,2,1')
    """
    if not _is_in_shell:
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    if value is None or value is True:
        return flag
    parts = value if isinstance(value, list | tuple) else [value]
    return f"{flag} {','.join(map(str, parts))}"


@contextmanager
def options_as_flags() -> Iterator[None]:
    """Make :func:`option` spell options for the shell, in every thread, while a command runs."""
    global _is_in_shell
    before, _is_in_shell = _is_in_shell, True
    try:
        yield
    finally:
        _is_in_shell = before


def error_summary(error: BaseException) -> str:
    """Return the words of the error at the root of a library's chain, on one line."""
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
