"""The kinds of object that a model knows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ObjectClass:
    """A class of object, and what a model knows of its shape and size."""

    name: str
    has_front: bool = False
    """Whether it gets a heading."""
    is_round: bool = False
    """Whether its box is always upright: it is round, or was only ever labelled upright."""
    group: int = 0
    """Which Edge and Direction Field it votes in. Objects that nest need different groups."""
    typical_length_m: float | None = None
    length_range_m: tuple[float, float] | None = None
    """The shortest and longest that one can be. A scan of known scale reports no others."""
    is_point: bool = False
    """Whether it was labelled by points. Its votes are then for a square of one nominal size,
    which tells neighbours apart, and it is reported as a point with no size or angle."""


DOTA_CLASSES = (
    ObjectClass("plane", has_front=True, typical_length_m=30),
    ObjectClass("baseball-diamond", typical_length_m=40),
    ObjectClass("bridge", typical_length_m=60),
    ObjectClass("ground-track-field", group=1, typical_length_m=170),
    ObjectClass("small-vehicle", has_front=True, typical_length_m=4.6),
    ObjectClass("large-vehicle", has_front=True, typical_length_m=13),
    ObjectClass("ship", has_front=True, typical_length_m=40),
    ObjectClass("tennis-court", typical_length_m=24),
    ObjectClass("basketball-court", typical_length_m=28),
    ObjectClass("storage-tank", is_round=True, typical_length_m=30),
    ObjectClass("soccer-ball-field", typical_length_m=100),
    ObjectClass("roundabout", is_round=True, typical_length_m=35),
    ObjectClass("harbor", has_front=True, group=1, typical_length_m=50),
    ObjectClass("swimming-pool", typical_length_m=12),
    ObjectClass("helicopter", has_front=True, typical_length_m=17),
)
