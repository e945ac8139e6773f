"""The labelled scenes that a command was given: data sets, or scenes with vector labels."""

import os
from collections.abc import Sequence
from pathlib import Path

from aerofield.class_names import unify_class_names
from aerofield.datasets.read import read_dataset
from aerofield.errors import OptionError
from aerofield.labels import LabelledScene

Data = str | Path | Sequence[str | Path]


def as_names(data: Data) -> list[str]:
    names = [os.fspath(name) for name in ([data] if isinstance(data, str | Path) else data)]
    if not names:
        raise OptionError("No data was given: name a data set's folder, or scenes with --labels")
    return list(dict.fromkeys(names))


def read_labelled_scenes(
    data: Data,
    split: str,
    labels: str | Path | None = None,
    class_column: str | None = None,
    heading_column: str | None = None,
) -> list[LabelledScene]:
    if labels is not None:
        from aerofield.datasets.vector import read_vector_labels  # it needs GDAL

        return read_vector_labels(as_names(data), Path(labels), class_column, heading_column)
    if class_column or heading_column:
        raise OptionError("--class-column and --heading-column describe --labels: give that too")
    return unify_class_names(
        [s for name in as_names(data) for s in read_dataset(Path(name), split)]
    )
