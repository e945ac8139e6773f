"""Which channel of a field holds what, and which stride holds which objects.

A cell's channels are one Center Field per class, then per group of classes its votes::

    0, 1   (dx, dy) / s        from the cell's middle to the object's centre      Edge Field
    2      log(s / stride)     s = sqrt(length * width)
    3, 4   r cos 2t, r sin 2t  r = log(length / width), t the box's angle
    5, 6   cos 4t, sin 4t      the angle of a square, where r vanishes
    7, 8   cos t, sin t        towards the front                                  Direction Field
    9, 10  cos 2t, sin 2t      the line from back to front

Every vote is a vector that is continuous in the box, so votes can be averaged.

The paper's networks have no Edge Field: a group's votes are 7 and 8 alone. With a softmax, a last
channel holds the background.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from aerofield.boxes import ANGLE, LENGTH, WIDTH, Bools, Floats, Ints, sizes
from aerofield.classes import ObjectClass

OFFSET, LOG_SIZE, LOG_ASPECT, SQUARE = slice(0, 2), 2, slice(3, 5), slice(5, 7)
FRONT, AXIS = slice(7, 9), slice(9, 11)
DIRECTION = slice(7, 11)
VOTE_CHANNELS = 11


@dataclass(frozen=True)
class SizeRange:
    """A stride, and the sizes in pixels of the objects that are painted at it."""

    stride: int
    min_size: float = 0
    max_size: float | None = None

    def holds(self, size: Floats) -> Bools:
        return (size >= self.min_size) & (size < (self.max_size or np.inf))


@dataclass(frozen=True)
class FieldLayout:
    classes: tuple[ObjectClass, ...]
    bands: tuple[SizeRange, ...] = (
        SizeRange(4, 0, 36),
        SizeRange(8, 28, 100),
        SizeRange(16, 80, None),
    )
    alpha: float = 2.5
    """How steeply the Center Field falls (Eq. 3)."""
    has_edges: bool = True
    has_softmax: bool = False

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "FieldLayout":
        parts: dict[str, Any] = {
            "classes": tuple(ObjectClass(**kind) for kind in saved["classes"]),
            "bands": tuple(SizeRange(**band) for band in saved["bands"]),
        }
        return cls(**saved | parts)

    @property
    def names(self) -> list[str]:
        return [kind.name for kind in self.classes]

    @property
    def strides(self) -> list[int]:
        return [band.stride for band in self.bands]

    @property
    def has_front(self) -> Bools:
        return np.array([kind.has_front for kind in self.classes])

    @property
    def groups(self) -> Ints:
        return np.array([kind.group for kind in self.classes])

    @property
    def is_round(self) -> Bools:
        return np.array([kind.is_round for kind in self.classes])

    @property
    def votes(self) -> Ints:
        """Which of the VOTE_CHANNELS the network gives."""
        return np.arange(VOTE_CHANNELS)[slice(None) if self.has_edges else FRONT]

    @property
    def channels(self) -> int:
        return len(self.classes) + len(self.votes) * int(self.groups.max() + 1) + self.has_softmax

    def vote_channels(self, class_ids: Ints) -> Ints:
        """The channels (n, votes) in which objects of these classes vote."""
        count = len(self.votes)
        return len(self.classes) + count * self.groups[class_ids, None] + np.arange(count)


def encode_votes(boxes: Floats, x: Floats, y: Floats, stride: int) -> Floats:
    """What cells whose middles are at ``x, y`` should say about their boxes."""
    size, angle = sizes(boxes), boxes[:, ANGLE]
    stretch = np.log(boxes[:, LENGTH] / boxes[:, WIDTH])
    once, twice, four_times = ((np.cos(k * angle), np.sin(k * angle)) for k in (1, 2, 4))
    offset = (boxes[:, 0] - x) / size, (boxes[:, 1] - y) / size
    shape = np.log(size / stride), stretch * twice[0], stretch * twice[1]
    return np.stack([*offset, *shape, *four_times, *once, *twice], axis=1)
