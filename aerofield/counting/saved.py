"""A scan's result as it is counted: perhaps corrected by hand since it was saved."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from aerofield.boxes import Floats, Ints
from aerofield.class_names import class_key, spellings_of
from aerofield.errors import OptionError
from aerofield.export.record import ScanRecord


@dataclass(frozen=True)
class SavedScan:
    """The objects of a scan, the ground that it covered, and how it was made."""

    name: str
    objects: pandas.DataFrame
    """The layer's columns, null where it lacks them; the centre, ``x`` and ``y``; and ``wkb``."""
    crs: str | None
    coverage: GeoDataFrame | None
    """A row a scene, with the list of ``classes`` looked for there. None if it was not kept."""
    record: ScanRecord = field(default_factory=lambda: ScanRecord(version=None))
    notes: list[str] = field(default_factory=list)

    @property
    def centres(self) -> Floats:
        """(n, 2): x and y in ``crs``."""
        return self.objects[["x", "y"]].to_numpy()

    @property
    def classes(self) -> list[str]:
        """Every class that was found or looked for, commonest first."""
        return list(self.objects["label"].cat.categories)

    @property
    def class_ids(self) -> Ints:
        """Each object's place in :attr:`classes`."""
        return self.objects["label"].cat.codes.to_numpy(np.int64)

    @property
    def thresholds(self) -> dict[str, float]:
        """The least score kept of each class that was asked for, in the model's order."""
        return dict(self.record.settings.get("thresholds", {}))

    @property
    def scanned(self) -> GeoDataFrame | None:
        """The rows of ``coverage`` that have ground that was scanned."""
        if (coverage := self.coverage) is None:
            return None
        return coverage[(coverage["status"] == "scanned") & (shapely.area(coverage.geometry) > 0)]

    @cached_property
    def has_unique_ids(self) -> bool:
        """False for a folder of results, where each file counts from 1."""
        return bool(self.objects["id"].is_unique)

    def shapes(self, rows: Ints) -> NDArray[np.object_]:
        """The geometries of these objects. They are decoded only on demand, to save memory."""
        return np.asarray(shapely.from_wkb(self.objects["wkb"].iloc[rows].to_numpy(object)))

    def of_classes(self, asked: str | Sequence[str] | None) -> "SavedScan":
        """Keep only the named classes; all, if none is named."""
        if asked is None:
            return self
        known = spellings_of(self.classes)
        words = asked.split(",") if isinstance(asked, str) else asked
        for word in words or [""]:
            if class_key(word) not in known:
                raise OptionError(
                    f"{self.name} has no class {word.strip()!r}: "
                    f"choose from {', '.join(self.classes)}"
                )
        names = list(dict.fromkeys(known[class_key(word)] for word in words))
        objects = self.objects[self.objects["label"].isin(names)].reset_index(drop=True)
        return replace(
            self, objects=objects.assign(label=objects["label"].cat.set_categories(names))
        )
