"""The settings of a training run."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from aerofield.classes import ObjectClass
from aerofield.errors import OptionError, error_summary
from aerofield.fields.layout import FieldLayout, SizeRange
from aerofield.models.spec import ModelSpec, NetConfig, Pass
from aerofield.rfa.choice import parse_rfa
from aerofield.training.typed_tables import typed_fields

WARM_UP_STEPS = 150
STEADY_SHARE = 0.3
EPOCHS = 20
STEPS_AN_OBJECT = 1.5
IMAGENET = "imagenet"
PAPERS_RFA = "ellipse,ransac,resize,restraint,best-class"
REDUCTIONS = (1, 2, 4, 8, 16, 32)
SCAN_KEYS = ("passes", "views", "rfa", "gsd_range", "max_gsd")


@dataclass(frozen=True)
class Fields:
    """What the network says, whatever the classes are."""

    bands: tuple[SizeRange, ...] = FieldLayout.bands
    alpha: float = FieldLayout.alpha
    edges: bool = True
    """Without an Edge Field, the losses are the paper's."""
    softmax: bool = False
    direction_per_class: bool = False
    every_class_has_a_front: bool = False

    def __post_init__(self) -> None:
        if self.softmax and self.edges:
            raise OptionError("A recipe with softmax = true needs edges = false")

    def layout(self, classes: tuple[ObjectClass, ...]) -> FieldLayout:
        if self.every_class_has_a_front:
            classes = tuple(replace(kind, has_front=True, is_round=False) for kind in classes)
        if self.direction_per_class or self.softmax:
            groups = range(len(classes)) if self.direction_per_class else [0] * len(classes)
            classes = tuple(replace(k, group=g) for k, g in zip(classes, groups, strict=True))
        return FieldLayout(classes, self.bands, self.alpha, self.edges, self.softmax)


@dataclass(frozen=True)
class LoupeRecipe:
    steps: int = 0
    """0 keeps the base's loupe as it is."""
    batch_size: int = 96
    emphasis: dict[str, float] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    views: int = 1

    def __post_init__(self) -> None:
        if self.steps < 0 or self.batch_size < 8 or self.views not in range(1, 5):
            raise OptionError(
                "A recipe's [loupe] takes steps of 0 or more, a batch_size of 8 or more, "
                "and 1 to 4 views"
            )

    def check(self, layout: FieldLayout, base: ModelSpec | None) -> None:
        if not layout.has_edges:
            raise OptionError("A recipe with a [loupe] needs edges = true")
        if unknown := sorted({*self.classes} - {*layout.names}):
            raise OptionError(
                f"The recipe's [loupe] names {', '.join(unknown)}, which the data lacks: "
                f"choose among {', '.join(layout.names)}"
            )
        if not self.steps and not (base and base.loupe and base.layout == layout):
            raise OptionError(
                "The base has no loupe for these classes: give the [loupe] some steps"
            )


@dataclass(frozen=True)
class Recipe:
    steps: int = 0
    """0 suits it to the amount of data."""
    batch_size: int = 16
    crop: int = 256
    turn_rate: float = 0.007
    encoder_turn_rate: float = 0.0035
    learning_rate: float = 0.002
    edge_weight: float = 0.8
    direction_weight: float = 0.7
    seed: int = 0
    pretrained: bool = True
    """Start the encoder from its ImageNet weights, which are downloaded once."""
    licence: str = ""
    thresholds: dict[str, float] = field(default_factory=dict)
    net: NetConfig = field(default_factory=NetConfig)
    base: str = IMAGENET
    """A model to start from. Its network and fields then replace ``net`` and ``fields``."""
    only_encoder: bool = False
    """Take just the base's encoder, so that ``net`` and ``fields`` hold."""
    subdivisions: int = 1
    keep_statistics: bool = False
    """Leave the base's batch norms their statistics, which one scene would make far too narrow."""
    centre_weight: float = 1.0
    softmax_weight: float = 1.0
    zoom: tuple[float, float] = (0.5, 1.4)
    turns: bool = True
    background_share: float = 0.17
    emphasis: dict[str, float] = field(default_factory=dict)
    """How much more often than usual a class is the subject of a crop."""
    wide_every: int = 3
    """One step in this many has half the crops, half as wide again; 0 for none."""
    fields: Fields = field(default_factory=Fields)
    scan: dict[str, Any] = field(default_factory=dict)
    """Any of SCAN_KEYS, for the model file."""
    loupe: LoupeRecipe | None = None

    def __post_init__(self) -> None:
        if self.steps < 0 or self.batch_size < 2 or self.crop < 32 or self.crop % 32:
            raise OptionError(
                "A recipe needs steps of 0 or more, a batch_size of 2 or more, "
                "and a crop that is a multiple of 32"
            )
        if not 1 <= self.subdivisions <= self.batch_size or not 0 < self.zoom[0] <= self.zoom[1]:
            raise OptionError(
                "A recipe needs subdivisions from 1 to the batch_size, and zoom = [least, most]"
            )
        if not all(0 <= least <= 1 for least in self.thresholds.values()):
            raise OptionError("A recipe's [thresholds] takes scores from 0 to 1")
        emphases = [self.emphasis, self.loupe.emphasis if self.loupe else {}]
        if not all(share > 0 for emphasis in emphases for share in emphasis.values()):
            raise OptionError("A recipe's [emphasis] takes numbers above 0")
        if self.scan.keys() - SCAN_KEYS or self.scan.get("views", 1) not in range(1, 9):
            raise OptionError(f"A recipe's [scan] takes {', '.join(SCAN_KEYS)}; 1 to 8 views")

        scales = [
            *(passes := self.scan.get("passes", [Pass(1)])),
            *(p.cue for p in passes if p.cue),
        ]
        if passes[0].reduction != 1 or any(s.reduction not in REDUCTIONS for s in scales):
            raise OptionError(f"A recipe's passes start at reduction 1, and take {REDUCTIONS}")

    def rate_factor(self, step: int) -> float:
        """Warm up, hold, then fall in a straight line to nothing."""
        remaining = (self.steps - step) / (self.steps * (1 - STEADY_SHARE))
        return min((step + 1) / min(WARM_UP_STEPS, self.steps / 10), 1, remaining)

    def steps_for(self, megapixels: float, objects: int) -> int:
        """Enough to see the imagery about EPOCHS times; from a model, enough for the labels."""
        if self.base != IMAGENET:
            return min(max(round(STEPS_AN_OBJECT * objects), 400), 3_000)
        steps = round(EPOCHS * megapixels * 1e6 / (self.batch_size * self.crop**2))
        return min(max(steps, 500), 30_000)

    def model_spec(self, classes: tuple[ObjectClass, ...], base: ModelSpec | None) -> ModelSpec:
        """The network and its fields. How it scans is ``scan``'s to say, or the labels'."""
        if base and not self.only_encoder:
            scan = {key: getattr(base, key) for key in SCAN_KEYS}
            spec = ModelSpec(replace(base.layout, classes=classes), base.net, **scan)
        else:
            spec = ModelSpec(self.fields.layout(classes), self.net)
            if not self.fields.edges:  # a coarse pass would take a row of cars for one object
                spec = replace(spec, rfa=PAPERS_RFA, passes=(Pass(1),))
        parse_rfa(self.scan.get("rfa", spec.rfa), spec.layout)
        return spec


def choose_recipe(
    given: str | Path | Recipe | None,
    base: str | Path | None,
    steps: int | None,
    has_drawn_labels: bool,
) -> Recipe:
    start = str(base or ("default" if has_drawn_labels else IMAGENET))
    if isinstance(given, str | Path):
        given = read_recipe(Path(given), start, has_drawn_labels)
    recipe = given or default_recipe(start, has_drawn_labels)
    return replace(
        recipe, base=str(base or recipe.base), steps=recipe.steps if steps is None else steps
    )


def default_recipe(base: str, has_drawn_labels: bool) -> Recipe:
    """Drawn labels are few and of one scale, and a trained model needs only a gentle push."""
    recipe = Recipe(base=base)
    if has_drawn_labels:
        recipe = replace(recipe, zoom=(0.75, 1.33), background_share=0.3, wide_every=0)
    if base != IMAGENET:
        recipe = replace(recipe, turn_rate=0.003, encoder_turn_rate=0.0015)
        recipe = replace(recipe, keep_statistics=has_drawn_labels)
    return recipe


def read_recipe(path: Path, base: str = IMAGENET, has_drawn_labels: bool = False) -> Recipe:
    """``base`` is used if the file names none."""
    try:
        table = typed_fields(tomllib.loads(path.read_text(encoding="utf-8-sig")), Recipe)
        scan = table.pop("scan", {})
        known = {key: value for key, value in scan.items() if key in SCAN_KEYS}
        defaults = default_recipe(table.get("base", base), has_drawn_labels)
        return replace(defaults, **table, scan=scan | typed_fields(known, ModelSpec, "scan."))
    except (OSError, ValueError, TypeError, IndexError) as error:
        raise OptionError(
            f"Cannot use the recipe {path} ({error_summary(error)}): "
            "see docs/training.md for its keys"
        ) from error
