"""What is handed to a writer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow
from geopandas import GeoDataFrame

from aerofield.export.placing import Columns, place_objects
from aerofield.fields.layout import FieldLayout
from aerofield.results import CanvasDetections

ROWS_AT_ONCE, SCENES_AT_ONCE = 20_000, 500
TEXT, NUMBER = pyarrow.string(), pyarrow.float64()
SCHEMA = pyarrow.schema(
    [
        ("label", TEXT),
        *((name, NUMBER) for name in ("score", "heading_deg", "heading_conf", "axis_deg")),
        *((name, NUMBER) for name in ("length_m", "width_m", "lon", "lat")),
        ("cut", pyarrow.bool_()),
        ("scene", TEXT),
        ("geometry", pyarrow.binary()),
    ]
)


@dataclass
class Layers:
    """One file's content. It is made as it is read, so ``coverage`` is whole only afterwards."""

    outcomes: Iterable[CanvasDetections]
    layout: FieldLayout
    names: dict[str, str]
    crs: str | None
    metadata: dict[str, str]
    coverage: list[dict[str, Any]] = field(default_factory=list)

    def frames(self) -> Iterator[GeoDataFrame]:
        """At least one frame, though it may be empty."""
        waiting: list[Columns] = []
        rows = 0
        for outcome in self.outcomes:
            for first in range(0, max(len(outcome.objects), not waiting), ROWS_AT_ONCE):
                if rows >= ROWS_AT_ONCE or len(waiting) >= SCENES_AT_ONCE:
                    yield self._frame(waiting)
                    waiting, rows = [], 0
                part = outcome.only(slice(first, first + ROWS_AT_ONCE))
                waiting.append(place_objects(part, self.layout, self.names, self.crs))
                rows += len(part.objects)
        yield self._frame(waiting)

    def _frame(self, parts: list[Columns]) -> GeoDataFrame:
        columns = {name: np.concatenate([part[name] for part in parts]) for name in SCHEMA.names}
        return GeoDataFrame(columns, crs=self.crs)

    def batches(self) -> Iterator[pyarrow.RecordBatch]:
        for frame in self.frames():
            yield pyarrow.RecordBatch.from_pandas(frame.to_wkb(), SCHEMA, preserve_index=False)
