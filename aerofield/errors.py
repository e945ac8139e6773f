"""The errors and warnings that aerofield raises on purpose, and how they name an option.

A message is one line: the cause, then the remedy.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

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
    """Part of a scan failed. The rest is done, and written if an output was given.

    Attributes:
        detections: The objects of the scenes that did not fail; None from `scan_to_file`.
        failed: The `scene` and the `error` of each scene that failed.
        summary: What the scan did, as a `ScanSummary`.
    """

    def __init__(
        self,
        message: str,
        detections: "GeoDataFrame | None" = None,
        failed: Sequence[dict[str, str]] = (),
        summary: Any = None,
    ) -> None:
        super().__init__(message)
        self.detections, self.failed, self.summary = detections, list(failed), summary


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
def options_as_flags(enabled: bool = True) -> Iterator[None]:
    """Make :func:`option` spell options for the shell, in every thread, while a command runs."""
    global _is_in_shell
    before, _is_in_shell = _is_in_shell, enabled
    try:
        yield
    finally:
        _is_in_shell = before


def are_options_flags() -> bool:
    """Tell how :func:`option` is spelling options, so that another process can do the same."""
    return _is_in_shell


def checks_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a public function answer an unknown keyword with an OptionError that lists its own."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @wraps(function)
    def checked(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        for name in kwargs.keys() - set(known):
            raise OptionError(f"There is no option {name!r}: choose from {', '.join(known)}")
        return function(*args, **kwargs)

    return checked


def error_summary(error: BaseException) -> str:
    """Return the words of the error at the root of a library's chain, on one line."""
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
