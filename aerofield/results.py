"""What a scan finds."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from aerofield.boxes import Bools, Detections, Ints
from aerofield.tiling.canvas import Canvas


@dataclass(frozen=True)
class CanvasDetections:
    """What was found on one canvas, in its pixels."""

    canvas: Canvas
    objects: Detections
    source_ids: Ints
    """(n,) the number of the source that holds each object's centre."""
    is_cut: Bools
    """(n,) whether each object reaches the edge of the imagery."""
    footprints: list[shapely.Geometry]
    """What was scanned of each source."""

    def only(self, which: Bools | Ints | slice) -> "CanvasDetections":
        """Select some of the objects."""
        return replace(
            self,
            objects=self.objects[which],
            source_ids=self.source_ids[which],
            is_cut=self.is_cut[which],
        )

    def without_objects(self) -> "CanvasDetections":
        """Keep the canvas and its footprints, and let go of the objects' memory."""
        return self.only(np.empty(0, np.int64))

    def of_source(self, number: int) -> "CanvasDetections":
        """Select one source, with its objects and its footprint."""
        own = self.only(self.source_ids == number)
        return replace(
            own,
            canvas=self.canvas.select_sources([number]),
            source_ids=np.zeros_like(own.source_ids),
            footprints=[self.footprints[number]],
        )
