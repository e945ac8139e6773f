"""The files of a training run: the names of its report, and its folder of work in progress."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Self

from aerofield.errors import OutputError
from aerofield.files.staging import as_output_error
from aerofield.models.modelfile import SUFFIX

CHARTS, GROUND = ".training.png", ".training.gpkg"
"""The suffixes of a run's report, beside its model."""


def model_path(output: str | Path) -> Path:
    """Check the name that a model is to be written under."""
    if Path(output).suffix != SUFFIX:
        raise OutputError(f"{output} is no name for a model: end it with {SUFFIX}")
    return Path(output)


class WorkFolder:
    """``<model>.work``, where shards and checkpoints outlive an interruption.

    Enter it only while the model's path is reserved, which keeps other runs out.
    """

    def __init__(self, model: Path) -> None:
        self.path, self.model_name = Path(f"{model}.work"), model.stem
        self._used: list[Path] = []

    def __enter__(self) -> Self:
        with as_output_error(self.path):
            self.path.mkdir(exist_ok=True)
        for draft in self.path.glob(".aerofield-*"):  # of a run that was killed as it wrote
            shutil.rmtree(draft, ignore_errors=True)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # only if it is empty
            self.path.rmdir()

    @property
    def has_checkpoint(self) -> bool:
        """Whether an earlier run to the same model was interrupted."""
        return any(self.path.glob("checkpoint-*.pt"))

    def shards(self, key: str) -> Path:
        """The folder for the shards that ``key`` stands for."""
        self._used.append(self.path / f"shards-{key}")
        return self._used[-1]

    def checkpoint(self, key: str) -> Path:
        """The file for the checkpoint of the training that ``key`` stands for."""
        self._used.append(self.path / f"checkpoint-{key}.pt")
        return self._used[-1]

    def clear(self) -> None:
        """Delete this run's shards and checkpoints. Those of other data or recipes stay."""
        for path in self._used:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
