"""Where a scan's files go: reserved before the work, and written a canvas at a time after it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aerofield.boxes import Ints
from aerofield.errors import OptionError, OutputError, SceneError, option
from aerofield.export.formats import FORMATS, DetectionWriter, format_of, reserve_detections
from aerofield.files import Outputs, digest, unique_stems
from aerofield.geo.crs import crs_name
from aerofield.models.modelfile import Model
from aerofield.results import CanvasDetections
from aerofield.scanning.checkpoint import Checkpoint
from aerofield.scanning.options import ScanOptions
from aerofield.scanning.plan import Plan
from aerofield.scanning.results import ScanResult, coverage_rows
from aerofield.tiling.raster.dependencies import local_files
from aerofield.tiling.raster.gdal import is_remote

PICTURE_SUFFIXES = {"fields": (".tif", ".tiff"), "preview": (".png", ".jpg", ".jpeg")}


@dataclass(frozen=True)
class Written:
    """What :meth:`Destination.write` wrote."""

    outputs: Outputs
    crs_name: str | None
    counts: Ints
    """(classes,) objects."""
    canvases: list[CanvasDetections]
    """Each canvas and its footprints, without its objects."""


class Destination:
    """One file, a folder with a GeoPackage for each scene, or nowhere; and any pictures.

    :func:`open_destination` makes one. ``command`` identifies the scan, which may replace without
    being asked whatever it wrote in an earlier, incomplete run.
    """

    def __init__(
        self, paths: "_Paths", outputs: Outputs, checkpoint: Checkpoint, command: str
    ) -> None:
        self.checkpoint = checkpoint
        self.is_worth_resuming = True
        self._scenes: list[str] = []
        self._paths, self._outputs, self._command = paths, outputs, command
        self._scene_files: dict[str, Path] = {}
        self._crs: str | None = None
        self._crs_name: str | None = None
        if paths.file:
            reserve_detections(outputs, paths.file, self._has_written(paths.file))
        for path in paths.pictures.values():
            outputs.reserve(path, self._has_written(path))

    def reserve(self, plan: Plan) -> None:
        """Refuse now whatever, given the scenes, would fail or do harm after the work."""
        file, folder, pictures = self._paths.file, self._paths.folder, self._paths.pictures
        self._scenes = list(plan.names)
        opened = {source.path: source for source in plan.sources}
        self._outputs.protect(
            [f for path in plan.names for f in local_files(opened.get(path, path))]
        )
        if pictures and len(plan.canvases) > 1:
            raise OptionError(
                f"{option(next(iter(pictures)))} shows one scene, or files that adjoin: "
                "scan these scenes one at a time"
            )
        if file and not format_of(file).in_pixels:
            self._crs = plan.common_crs()
            self._crs_name = crs_name(format_of(file).stored_crs(self._crs))
        if folder:
            stems = unique_stems(plan.names)
            for scene in [*(source.path for source in plan.sources), *plan.failures]:
                path = self._scene_files[scene] = folder / f"{stems[scene]}.gpkg"
                reserve_detections(self._outputs, path, self._has_written(path))

    def write(self, canvases: Iterable[CanvasDetections], result: ScanResult) -> Written:
        """Write the detections, holding one canvas's at a time, and then the pictures."""
        plan, layout, file = result.plan, result.model.spec.layout, self._paths.file
        counts = np.zeros(len(layout.names), np.int64)
        scanned, to_draw = [], None
        with ExitStack() as stack:
            writer = stack.enter_context(self._open(file, result, self._crs)) if file else None
            for found in canvases:
                if writer:
                    writer.add(found)
                if self._paths.folder:
                    self._write_each_scene(found, result)
                if "preview" in self._paths.pictures:
                    to_draw = found
                counts += np.bincount(found.objects.class_ids, minlength=len(counts))
                scanned.append(found.without_objects())
                del found  # before the next canvas is merged, or the file is indexed
            if writer:
                rows = coverage_rows(scanned, plan, result.failures, result.model.spec, self._crs)
                writer.finish(rows, result.record)
        self._move_stale_files(result.failures)
        self._write_fields(result)
        if to_draw:
            self._write_preview(to_draw, result)
        self.is_worth_resuming = bool(result.failures)
        return Written(self._outputs, self._crs_name, counts, scanned)

    def give_up(self) -> None:
        """Note that every scene failed."""
        # What was read of one damaged file is no use once it is mended; a URL may just recover.
        self.is_worth_resuming = len(self._scenes) != 1 or is_remote(self._scenes[0])

    @contextmanager
    def _open(self, path: Path, result: ScanResult, crs: str | None) -> Iterator[DetectionWriter]:
        layout, names = result.model.spec.layout, result.plan.names
        with (
            self._claimed(path),
            DetectionWriter(self._outputs, path, layout, names, crs) as writer,
        ):
            yield writer

    def _write_each_scene(self, found: CanvasDetections, result: ScanResult) -> None:
        for number, source in enumerate(found.canvas.sources):
            if source.path not in result.failures:
                own, crs = found.of_source(number), source.georeference.crs
                rows = coverage_rows([own], result.plan, {}, result.model.spec, crs)
                with self._open(self._scene_files[source.path], result, crs) as writer:
                    writer.add(own)
                    writer.finish(rows, result.record)

    def _move_stale_files(self, failed_scenes: Iterable[str]) -> None:
        """An earlier run's file for a scene that now fails would pass for this run's."""
        for scene in failed_scenes:
            if (path := self._scene_files.get(scene)) and path.exists():
                self._outputs.keep(path)

    def _write_fields(self, result: ScanResult) -> None:
        if path := self._paths.pictures.get("fields"):
            from aerofield.export.fields_raster import write_fields

            canvas, layout = result.plan.canvases[0], result.model.spec.layout
            with self._claimed(path), self._outputs.write(path) as draft:
                write_fields(draft, canvas, layout, result.cells_in)

    def _write_preview(self, found: CanvasDetections, result: ScanResult) -> None:
        from aerofield.export.preview import write_preview

        path, sources = self._paths.pictures["preview"], found.canvas.sources
        sound = [n for n, source in enumerate(sources) if source.path not in result.failures]
        title = result.plan.names[sources[0].path] if len(sources) == 1 else f"{len(sound)} scenes"
        shown = replace(found, canvas=found.canvas.select_sources(sound))
        with self._claimed(path), self._outputs.write(path) as draft:
            write_preview(draft, shown, result.model.spec.layout, title)

    @contextmanager
    def _claimed(self, path: Path) -> Iterator[None]:
        yield
        if path not in self._outputs.diverted:
            self.checkpoint.claim(path, self._command)

    def _has_written(self, path: Path) -> bool:
        return self.checkpoint.has_claimed(path, self._command)


@dataclass(frozen=True)
class _Paths:
    """What the user asked for. At most one of ``file`` and ``folder`` is set."""

    file: Path | None
    folder: Path | None
    pictures: dict[str, Path]
    """By the name of the option."""

    @classmethod
    def of(cls, output: str | Path | None, options: ScanOptions) -> "_Paths":
        asked = {name: getattr(options, name) for name in PICTURE_SUFFIXES}
        pictures = {name: Path(path) for name, path in asked.items() if path is not None}
        for name, path in pictures.items():
            if path.suffix.lower() not in PICTURE_SUFFIXES[name]:
                raise OutputError(
                    f"{option(name, str(path))} must end in {PICTURE_SUFFIXES[name][0]}"
                )
        if output is None:
            return cls(None, None, pictures)
        if not isinstance(output, str | os.PathLike):
            raise OptionError(f"{option('output')} takes a file's or folder's name, not {output!r}")
        path = Path(output)
        is_named_as_file = path.suffix.lower() in FORMATS
        if str(output).endswith(("/", os.sep)) or (path.is_dir() and not is_named_as_file):
            return cls(None, path, pictures)
        format_of(path)  # which refuses an unknown suffix
        return cls(path, None, pictures)

    @property
    def progress(self) -> Path | None:
        if self.folder:
            return self.folder / "aerofield.progress"
        return self.file and Path(f"{os.path.realpath(self.file)}.progress")


@contextmanager
def open_destination(
    scenes: Sequence[str] | Plan, output: str | Path | None, model: Model, options: ScanOptions
) -> Iterator[Destination]:
    """Lock the outputs and open the progress file, which is removed once nothing is left to do."""
    paths = _Paths.of(output, options)
    named = list(scenes.names if isinstance(scenes, Plan) else scenes)
    command = digest(named, model.digest, options.settings(), options.classes)
    with Outputs(options.overwrite, [*named, options.aoi, options.model]) as outputs:
        if paths.folder:
            outputs.reserve_folder(paths.folder)
        checkpoint, destination = Checkpoint(paths.progress), None
        try:
            destination = Destination(paths, outputs, checkpoint, command)
            yield destination
        except SceneError:
            if destination:
                destination.give_up()
            raise
        finally:
            checkpoint.close(keep=not destination or destination.is_worth_resuming)
