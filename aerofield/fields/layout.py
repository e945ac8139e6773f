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
        """Whether each size (n,), in pixels, is in the range."""
        return (size >= self.min_size) & (size < (self.max_size or np.inf))


@dataclass(frozen=True)
class FieldLayout:
    """A network's classes, its strides, and the channels of the field at each stride."""

    classes: tuple[ObjectClass, ...]
    bands: tuple[SizeRange, ...] = (
        SizeRange(4, 0, 36),
        SizeRange(8, 28, 100),
        SizeRange(16, 80, None),
    )
    """The size ranges, finest stride first."""
    alpha: float = 2.5
    """How steeply the Center Field falls (Eq. 3)."""
    has_edges: bool = True
    """Whether there is an Edge Field."""
    has_softmax: bool = False
    """Whether the classes compete in a softmax, rather than each having a sigmoid."""

    @property
    def names(self) -> list[str]:
        """The classes' names, in the order of their channels."""
        return [kind.name for kind in self.classes]

    @property
    def strides(self) -> list[int]:
        """Each field's stride, in pixels a cell."""
        return [band.stride for band in self.bands]

    @property
    def has_front(self) -> Bools:
        """Per class: whether it gets a heading."""
        return np.array([kind.has_front for kind in self.classes])

    @property
    def is_point(self) -> Bools:
        """Per class: whether it is reported as a point."""
        return np.array([kind.is_point for kind in self.classes])

    @property
    def groups(self) -> Ints:
        """Per class: the Edge and Direction Field that it votes in."""
        return np.array([kind.group for kind in self.classes])

    @property
    def is_round(self) -> Bools:
        """Per class: whether its box is always upright."""
        return np.array([kind.is_round for kind in self.classes])

    @property
    def votes(self) -> Ints:
        """Which of the VOTE_CHANNELS the network gives."""
        return np.arange(VOTE_CHANNELS)[slice(None) if self.has_edges else FRONT]

    @property
    def channels(self) -> int:
        """The number of channels in a field."""
        return len(self.classes) + len(self.votes) * int(self.groups.max() + 1) + self.has_softmax

    def vote_channels(self, class_ids: Ints) -> Ints:
        """Return the channels (n, votes) in which objects of these classes vote."""
        count = len(self.votes)
        return len(self.classes) + count * self.groups[class_ids, None] + np.arange(count)


def encode_votes(boxes: Floats, x: Floats, y: Floats, stride: int) -> Floats:
    """Encode boxes (n, 5) as the votes (n, 11) of cells whose middles are at ``x, y`` (n,)."""
    size, angle = sizes(boxes), boxes[:, ANGLE]
    log_aspect = np.log(boxes[:, LENGTH] / boxes[:, WIDTH])
    once, twice, four_times = ((np.cos(k * angle), np.sin(k * angle)) for k in (1, 2, 4))
    offset = (boxes[:, 0] - x) / size, (boxes[:, 1] - y) / size
    shape = np.log(size / stride), log_aspect * twice[0], log_aspect * twice[1]
    return np.stack([*offset, *shape, *four_times, *once, *twice], axis=1)
