"""Where a job's files go, checked before any work is done."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aerofield.errors import OptionError, OutputError
from aerofield.export import formats
from aerofield.files import Outputs, check_output
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.plan import Plan

PICTURE_SUFFIXES = {"preview": (".png", ".jpg", ".jpeg"), "fields": (".tif", ".tiff")}


class Destination:
    """One file, a folder with a GeoPackage for each scene, or nowhere."""

    def __init__(self, output: str | Path | None, options: ScanOptions) -> None:
        self.path = None if output is None else Path(output)
        self.is_folder = bool(self.path) and (
            str(output).endswith(("/", os.sep))
            or (Path(str(output)).is_dir() and not _is_file_name(output))
        )
        self._options, self._made_folder = options, False
        self.extras = {n: Path(p) for n in PICTURE_SUFFIXES if (p := getattr(options, n))}
        for name, path in self.extras.items():
            if path.suffix.lower() not in PICTURE_SUFFIXES[name]:
                raise OutputError(f"--{name} {path} must end in {PICTURE_SUFFIXES[name][0]}")
        if self.path and not self.is_folder:
            formats.format_of(self.path)

    def open_checkpoint(self) -> Checkpoint:
        if self.path is None:
            return Checkpoint(None)
        if not self.is_folder:
            check_output(self.path, overwrite=True)
            return Checkpoint(Path(f"{self.path.resolve()}.progress"))
        progress = self.path / "aerofield.progress"
        with suppress(OSError):  # the check below says why
            self.path.mkdir()
            self._made_folder = True
        check_output(progress, overwrite=True)
        return Checkpoint(progress)

    def tidy(self) -> None:
        if self.path and self._made_folder:
            with suppress(OSError):
                self.path.rmdir()

    def files(self, plan: Plan) -> dict[str, Path]:
        """For a folder, each scene's file. Scenes of the same name do not collide."""
        if self.path is None or not self.is_folder:
            return {}
        names = {
            path: name.strip("/").replace("/", "_").replace(":", "")
            for path, name in plan.names.items()
        }
        stems = Counter(Path(name).stem.lower() for name in names.values())
        files, used = {}, Counter[str]()
        for path, name in names.items():
            stem = Path(name).stem if stems[Path(name).stem.lower()] == 1 else name
            while used[stem.lower()]:
                stem += "_"
            used[stem.lower()] += 1
            files[path] = self.path / f"{stem}.gpkg"
        return files

    def check(
        self, paths: Iterable[Path], checkpoint: Checkpoint, command: str, inputs: list[str]
    ) -> None:
        for path in paths:
            may_replace = self._options.overwrite or checkpoint.has_claimed(path, command)
            is_extra = path in self.extras.values()
            with Outputs(may_replace, inputs) as outputs:
                outputs.reserve(path) if is_extra else formats.reserve_detections(outputs, path)

    def check_extras(self, plan: Plan) -> None:
        if self.extras and len(plan.canvases) > 1:
            raise OptionError(
                f"--{next(iter(self.extras))} shows one scene, or files that adjoin: "
                "scan these scenes one at a time"
            )


def _is_file_name(output: str | Path | None) -> bool:
    return Path(str(output)).suffix.lower() in formats.FORMATS
