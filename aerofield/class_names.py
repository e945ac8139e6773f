"""Class names as people type them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from aerofield.classes import DOTA_CLASSES
from aerofield.labels import LabelledScene


def class_key(name: str) -> str:
    """Return a key that is the same for all spellings of one class.

    >>> class_key(" Small  Vehicle"), class_key("small_vehicle")
    ('small-vehicle', 'small-vehicle')
    """
    return re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFKC", name).strip().casefold())


def spellings_of(names: Iterable[str]) -> dict[str, str]:
    """Return each class's first spelling, by its key."""
    return {class_key(name): " ".join(name.split()) for name in reversed(list(names))}


def rename_classes(names: NDArray[np.str_], spellings: dict[str, str]) -> NDArray[np.str_]:
    """Respell names (n,) as ``spellings`` has their keys. Others stay as they are."""
    distinct, which = np.unique(names, return_inverse=True)
    return np.array([spellings.get(class_key(n), n) for n in distinct.tolist()], str)[which]


def unify_class_names(scenes: Sequence[LabelledScene]) -> list[LabelledScene]:
    """Give each class one spelling: DOTA's if it has the class, else the commonest."""
    counts = Counter(name for scene in scenes for name in scene.labels.names.tolist())
    commonest = [name for name, _ in counts.most_common()]
    spellings = spellings_of([*(kind.name for kind in DOTA_CLASSES), *commonest])

    def respell(scene: LabelledScene) -> LabelledScene:
        labels = replace(scene.labels, names=rename_classes(scene.labels.names, spellings))
        sought = scene.labelled_classes
        sought = sought and frozenset(spellings.get(class_key(name), name) for name in sought)
        return replace(scene, labels=labels, labelled_classes=sought)

    return list(map(respell, scenes))
