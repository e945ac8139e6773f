"""Every error that aerofield raises on purpose. A message is one line: cause, then remedy."""

from typing import Any


class AerofieldError(Exception):
    """The root of all aerofield errors."""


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
    """Part of a job failed. The rest is done, and written if an output was given."""

    def __init__(self, message: str, detections: Any, failed: list[dict[str, str]]) -> None:
        super().__init__(message)
        self.detections, self.failed = detections, failed


def error_summary(error: BaseException) -> str:
    """Return the words of the error at the root of a library's chain, on one line."""
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
