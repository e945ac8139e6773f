"""Reading which classes a user asks for, and the least score that they want of each."""

import difflib
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from aerofield.boxes import Bools
from aerofield.class_names import class_key
from aerofield.errors import OptionError, option
from aerofield.models.spec import ModelSpec

MinScore = float | str | Mapping[str, float]
"""One score for every class, a score by class name, or either as text: ``ship=0.4,plane=0.6``."""


def named_classes(asked: str | Sequence[str] | None, spec: ModelSpec) -> Bools | None:
    """Return which classes (classes,) are named in a list, or in text with commas between."""
    if asked is None:
        return None
    words = asked.split(",") if isinstance(asked, str) else asked
    names = [find_class(word, spec) for word in [w for w in words if w.strip()] or [""]]
    return np.isin(spec.layout.names, names)


def find_class(word: str, spec: ModelSpec) -> str:
    """Return the model's own spelling of a class, or raise an OptionError that suggests one."""
    known, key = {class_key(name): name for name in spec.layout.names}, class_key(word)
    if key in known:
        return known[key]
    near = [other for other in known if key in other.split("-")]
    near = near or difflib.get_close_matches(key, known, n=1, cutoff=0.5)
    remedy = f"choose from {', '.join(known.values())}"
    if near:
        remedy = f"did you mean {' or '.join(known[other] for other in near)}?"
    raise OptionError(f"The model has no class {word.strip()!r}: {remedy}")


def parse_min_score(given: MinScore) -> float | dict[str, float]:
    """Check a least score, and return it as a number or as a number by class name.

    >>> parse_min_score("0.5"), parse_min_score("ship=0.4, plane = 0.6")
    (0.5, {'ship': 0.4, 'plane': 0.6})
    """
    if isinstance(given, str) and "=" in given:
        parts = (part.rpartition("=") for part in given.split(",") if part.strip())
        pairs = [(name.strip(), _score(text, given)) for name, _, text in parts]
    elif isinstance(given, Mapping):
        pairs = [(str(name), _score(score, given)) for name, score in given.items()]
    else:
        return _score(given, given)
    keys = {class_key(name) for name, _ in pairs}
    if "" in keys or len(keys) < len(pairs):
        raise _not_a_score(given)
    return dict(pairs)


def _score(value: object, given: MinScore) -> float:
    try:
        if isinstance(value, str | Real) and 0 <= (score := float(value)) <= 1:
            return score
    except ValueError:
        pass
    raise _not_a_score(given)


def _not_a_score(given: MinScore) -> OptionError:
    return OptionError(
        f"{option('min_score', given)} is not a score: give 0 to 1, or one score for each class "
        f"named, as in {option('min_score', 'ship=0.4,plane=0.6')}"
    )
