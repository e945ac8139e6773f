"""What a scan finds."""

from dataclasses import dataclass, replace

import shapely

from aerofield.boxes import Bools, Detections, Ints
from aerofield.tiling.canvas import Canvas


@dataclass(frozen=True)
class CanvasDetections:
    """What was found on one canvas, in its pixels."""

    canvas: Canvas
    objects: Detections
    source_ids: Ints
    """The number of the source that holds each object's centre."""
    is_cut: Bools
    footprints: list[shapely.Geometry]
    """What was scanned of each source."""

    def only(self, which: Bools | slice) -> "CanvasDetections":
        return replace(
            self,
            objects=self.objects[which],
            source_ids=self.source_ids[which],
            is_cut=self.is_cut[which],
        )

    def of_source(self, number: int) -> "CanvasDetections":
        own = self.only(self.source_ids == number)
        canvas, footprints = self.canvas.select_sources([number]), [self.footprints[number]]
        return replace(own, canvas=canvas, source_ids=own.source_ids * 0, footprints=footprints)
