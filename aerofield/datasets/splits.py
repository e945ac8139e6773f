"""Telling from a path which split of a data set a file belongs to."""

import re
from collections.abc import Sequence

SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "trainval": "trainval",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
"""The split that each word stands for."""
UNSPLIT = ""


def split_of(names: Sequence[str]) -> str:
    """Return the split that a path's names stand for, in any letter case; or ``UNSPLIT``.

    The outermost name that is just a split's decides; failing that, the innermost that holds one.

    >>> split_of(["train_data", "Valid", "images"]), split_of(["instances_val2017"])
    ('val', 'val')
    >>> split_of(["train_val"]), split_of(["ValImages"]), split_of(["valley"])
    ('trainval', 'val', '')
    """
    for name in names:
        if name.lower() in SPLIT_WORDS:
            return SPLIT_WORDS[name.lower()]
    for name in reversed(names):
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
        splits = {SPLIT_WORDS[word] for word in map(str.lower, words) if word in SPLIT_WORDS}
        if splits == {"train", "val"}:
            return "trainval"
        if len(splits) == 1:
            return splits.pop()
    return UNSPLIT


def are_apart(one: str, other: str) -> bool:
    """Say whether two splits can have no image in common."""
    splits = {one, other}
    is_within = "trainval" in splits and "test" not in splits
    return len(splits) > 1 and UNSPLIT not in splits and not is_within
