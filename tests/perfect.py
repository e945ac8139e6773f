"""A flawless network: it paints known boxes, and all that follows is the real scan."""

from contextlib import closing

import numpy as np
import shapely

from aerofield.boxes import sizes
from aerofield.classes import DOTA_CLASSES
from aerofield.detection.detector import Detector
from aerofield.detection.regions import plan_regions
from aerofield.detection.settings import Settings
from aerofield.fields.layout import VOTE_CHANNELS, FieldLayout, SizeRange
from aerofield.fields.painting import strokes
from aerofield.geo.georeference import UNREFERENCED, Georeference
from aerofield.models.spec import ModelSpec, Pass
from aerofield.rfa.ellipses import Ellipses
from aerofield.rfa.merge import merge_duplicates
from aerofield.tiling.canvas import Canvas
from aerofield.tiling.mosaic import Cells

LAYOUT = FieldLayout(DOTA_CLASSES)
SPEC = ModelSpec(LAYOUT)
PAPER_SPEC = ModelSpec(
    FieldLayout(DOTA_CLASSES, (SizeRange(4),), has_edges=False),
    passes=(Pass(1),),
    rfa="ellipse,ransac,resize,restraint,best-class",
)


def paint(boxes, class_ids, layout, band, shape):
    """The field (rows, cols, channels) that a flawless network would give at one stride."""
    held = band.holds(sizes(boxes))
    boxes, class_ids = boxes[held], class_ids[held]
    field = np.zeros((*shape, layout.channels), np.float32)
    cells = strokes(boxes, band.stride, shape, layout.has_edges)
    centres = cells.strongest(class_ids, shape)
    field[centres.rows, centres.cols, class_ids[centres.objects]] = centres.heights(layout.alpha)
    voters = cells.strongest(layout.groups[class_ids], shape)
    channels = layout.vote_channels(class_ids[voters.objects])
    votes = voters.votes(boxes, band.stride)[:, layout.votes]
    field[voters.rows[:, None], voters.cols[:, None], channels] = votes
    return field


class PerfectRuntime:
    batch_size = 1

    def __init__(self, boxes, names, layout=LAYOUT):
        self.layout = layout
        self.boxes = np.array(boxes, float).reshape(-1, 5)
        self.class_ids = np.array([self.layout.names.index(name) for name in names], int)

    def predict(self, tiles, floor):
        return [[self._cells(tile, band, floor) for band in self.layout.bands] for tile in tiles]

    def _cells(self, tile, band, floor):
        boxes = self.boxes / ([tile.reduction] * 4 + [1]) - [*tile.span[:2], 0, 0, 0]
        side, classes = tile.span.shape[0] // band.stride, len(self.layout.classes)
        field = paint(boxes, self.class_ids, self.layout, band, (side, side))
        rows, cols, planes = np.nonzero(field[..., :classes] > floor)
        votes = np.zeros((len(rows), VOTE_CHANNELS), np.float32)
        channels = self.layout.vote_channels(planes)
        votes[:, self.layout.votes] = field[rows[:, None], cols[:, None], channels]
        return Cells(planes, rows, cols, field[rows, cols, planes], votes)


class AnyPixels:
    def read(self, canvas, span, reduction):
        return np.arange(3, dtype=np.uint8).reshape(1, 1, 3)

    def footprints(self, canvas, span):
        return {}

    def close(self):
        pass


def scan_perfectly(boxes, names, shape, spec=SPEC, **settings):
    settings, layout = Settings(**settings), spec.layout
    area, no_extents = shapely.box(0, 0, *shape[::-1]), np.empty((0, 4), int)
    canvas = Canvas(shape, Georeference(), UNREFERENCED, None, None, (), no_extents, area, "key")
    with closing(Detector(spec, PerfectRuntime(boxes, names, layout), settings, 1)) as detector:
        detector.tiles.reader = AnyPixels()
        parts = [detector.scan(region).ellipses for region in plan_regions(canvas, spec, settings)]
    objects = merge_duplicates(Ellipses.concat(parts), layout).to_detections(layout)
    return objects[objects.scores >= settings.thresholds(spec)[objects.class_ids]]
