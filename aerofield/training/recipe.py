"""Recipes: the settings of a training run, their limits, and their TOML files."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import to_json
from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12

from aerofield.class_names import class_key
from aerofield.classes import DOTA_CLASSES, ObjectClass
from aerofield.errors import OptionError, error_summary
from aerofield.fields.layout import FieldLayout, SizeRange
from aerofield.models.limits import (
    MAX_ENLARGEMENT,
    MAX_GSD_LEVELS,
    MAX_LOUPE_VIEWS,
    MAX_PASSES,
    MAX_VIEWS,
    check_spec,
)
from aerofield.models.spec import ModelSpec, NetConfig, Pass
from aerofield.rfa import parse_rfa

IMAGENET = "imagenet"
"""The base that is no model of ours: an encoder with ImageNet weights."""
PAPERS_RFA = "ellipse,ransac,resize,restraint,best-class"

WARM_UP_STEPS = 150
STEADY_FRACTION = 0.3
"""The learning rate starts to fall after this fraction of the steps."""
EPOCHS, STEPS_FROM_IMAGENET = 20, (500, 30_000)
STEPS_PER_LABEL, STEPS_FROM_A_MODEL = 1.5, (400, 3_000)
MANY_POINTS = 3000

MAX_BATCH_PIXELS = 256 * 1024**2
MAX_BYTES, MAX_DOTS = 100_000, 2_500
"""Of a recipe's file. tomllib's memory grows with the square of a dotted key's length."""

Fraction = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1000)]
Emphasis = Annotated[float, Field(ge=0.001, le=1000)]
Steps = Annotated[int, Field(ge=0, le=10_000_000)]
Zoom = Annotated[float, Field(ge=0.02, le=16)]
Metres = Annotated[float, Field(ge=0.0001, le=10_000)]


@dataclass(frozen=True)
class Fields:
    """A recipe's ``[fields]``: what the network predicts, whatever the classes are."""

    bands: tuple[SizeRange, ...] = FieldLayout.bands
    alpha: Annotated[float, Field(gt=0, le=100)] = FieldLayout.alpha
    edges: bool = True
    """Without an Edge Field, the losses are the paper's."""
    softmax: bool = False
    direction_per_class: bool = False
    every_class_has_a_front: bool = False

    def __post_init__(self) -> None:
        if self.softmax and self.edges:
            raise OptionError("A recipe with softmax = true needs edges = false")

    def layout(self, classes: tuple[ObjectClass, ...]) -> FieldLayout:
        """Lay these fields out for some classes."""
        if self.every_class_has_a_front:
            classes = tuple(replace(kind, has_front=True, is_round=False) for kind in classes)
        if self.direction_per_class or self.softmax:
            groups = range(len(classes)) if self.direction_per_class else [0] * len(classes)
            classes = tuple(replace(k, group=g) for k, g in zip(classes, groups, strict=True))
        return FieldLayout(classes, self.bands, self.alpha, self.edges, self.softmax)


class ScanTable(TypedDict, total=False):
    """A recipe's ``[scan]``: the fields of the model's spec that say how it scans."""

    passes: Annotated[tuple[Pass, ...], Field(min_length=1, max_length=MAX_PASSES)]
    views: Annotated[int, Field(ge=1, le=MAX_VIEWS)]
    rfa: str
    gsd_range: tuple[Metres, Metres]
    max_enlargement: Annotated[float, Field(ge=1, le=MAX_ENLARGEMENT)]
    max_gsd: Metres


SCAN_KEYS = tuple(ScanTable.__annotations__)


@dataclass(frozen=True)
class LoupeRecipe:
    """A recipe's ``[loupe]``: how the second-stage refiner is trained, and what it looks at."""

    steps: Steps = 0
    """0 keeps the base's loupe as it is."""
    batch_size: Annotated[int, Field(ge=8, le=4096)] = 96
    emphasis: dict[str, Emphasis] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    views: Annotated[int, Field(ge=1, le=MAX_LOUPE_VIEWS)] = 1


@with_config(ConfigDict(strict=True, extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Recipe:
    """The settings of a training run. The fields are the keys of a recipe's TOML file.

    docs/training.md explains each, and gives its limits.

    >>> Recipe(steps=2000, base="default", emphasis={"ship": 2}).batch_size
    16
    """

    steps: Steps = 0
    """0 suits it to the amount of data."""
    batch_size: Annotated[int, Field(ge=2, le=4096)] = 16
    crop: Annotated[int, Field(ge=64, le=4096, multiple_of=32)] = 256
    turn_rate: Fraction = 0.007
    """Muon's learning rate: the radians by which a convolution's weights turn in a step."""
    encoder_turn_rate: Fraction = 0.0035
    learning_rate: Fraction = 0.002
    """AdamW's, for the other weights."""
    edge_weight: Weight = 0.8
    direction_weight: Weight = 0.7
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    pretrained: bool = True
    """Start the encoder from its ImageNet weights, which are downloaded once."""
    licence: str = ""
    thresholds: dict[str, Fraction] = field(default_factory=dict)
    calibration_gsds: Annotated[tuple[Metres, ...], Field(max_length=MAX_GSD_LEVELS)] = ()
    """Pixel sizes in metres, each of which gets thresholds of its own."""
    net: NetConfig = field(default_factory=NetConfig)
    base: str = IMAGENET
    """A model to start from. Its network and fields then replace ``net`` and ``fields``."""
    base_weight: Fraction = 0.0
    """How much of the base is averaged back in at the end, so that less is forgotten."""
    only_encoder: bool = False
    """Take just the base's encoder, so that ``net`` and ``fields`` hold."""
    subdivisions: Annotated[int, Field(ge=1)] = 1
    """Gradient accumulation: the parts of a batch that pass through the network apart."""
    keep_statistics: bool = False
    """Freeze the base's batch norm statistics, which one scene would make far too narrow."""
    centre_weight: Weight = 1.0
    softmax_weight: Weight = 1.0
    zoom: tuple[Zoom, Zoom] = (0.5, 1.4)
    turns: bool = True
    background_share: Fraction = 0.17
    emphasis: dict[str, Emphasis] = field(default_factory=dict)
    """How much more often than usual a class is the subject of a crop."""
    wide_every: Steps = 3
    """One step in this many has half as many crops, 1.5 times as wide; 0 for none."""
    fields: Fields = field(default_factory=Fields)
    scan: ScanTable = field(default_factory=lambda: ScanTable())
    loupe: LoupeRecipe | None = None

    def rate_factor(self, step: int) -> float:
        """The learning rate at a step, over its peak: warm up, hold, then fall linearly to 0."""
        remaining = (self.steps - step) / (self.steps * (1 - STEADY_FRACTION))
        return min((step + 1) / min(WARM_UP_STEPS, self.steps / 10), 1, remaining)

    def steps_for(self, megapixels: float, objects: int) -> int:
        """The default number of steps: EPOCHS of the imagery; from a model, by the labels."""
        if self.base == IMAGENET:
            steps = EPOCHS * megapixels * 1e6 / (self.batch_size * self.crop**2)
            least, most = STEPS_FROM_IMAGENET
        else:
            steps, (least, most) = STEPS_PER_LABEL * objects, STEPS_FROM_A_MODEL
        return min(max(round(steps), least), most)

    def model_spec(self, classes: tuple[ObjectClass, ...], base: ModelSpec | None) -> ModelSpec:
        """The network and its fields, before ``scan`` or the labels say how it scans."""
        if base and not self.only_encoder:
            scan = {key: getattr(base, key) for key in SCAN_KEYS}
            return ModelSpec(replace(base.layout, classes=classes), base.net, **scan)
        spec = ModelSpec(self.fields.layout(classes), self.net)
        if self.fields.edges:
            return spec
        # With no votes, a coarse pass would take a row of cars for one object.
        return replace(spec, rfa=PAPERS_RFA, passes=(Pass(1),))

    def for_layout(self, layout: FieldLayout) -> "Recipe":
        """Check the recipe against a model's fields, and spell its classes as the model does."""

        def spelt(names: Iterable[str], place: str) -> tuple[str, ...]:
            return tuple(_spell(name, layout.names, place) for name in names)

        def by_class(table: Mapping[str, float], place: str) -> dict[str, float]:
            return dict(zip(spelt(table, place), table.values(), strict=True))

        scan, loupe = self.scan.copy(), self.loupe
        if layout.is_point.any() and (loupe or not layout.has_edges):
            raise OptionError("Point labels need a recipe with edges = true, and with no [loupe]")
        if "rfa" in scan:
            parse_rfa(scan["rfa"], layout)
        if "passes" in scan:
            scan["passes"] = tuple(
                replace(p, cue=p.cue and replace(p.cue, classes=spelt(p.cue.classes, "cue")))
                for p in scan["passes"]
            )
        if loupe:
            if not layout.has_edges:
                raise OptionError("A recipe with a [loupe] needs edges = true")
            emphasis = by_class(loupe.emphasis, "[loupe.emphasis]")
            loupe = replace(loupe, classes=spelt(loupe.classes, "[loupe]"), emphasis=emphasis)
        return replace(
            self,
            thresholds=by_class(self.thresholds, "[thresholds]"),
            emphasis=by_class(self.emphasis, "[emphasis]"),
            scan=scan,
            loupe=loupe,
        )


def _spell(name: str, classes: Sequence[str], place: str) -> str:
    known = {class_key(own): own for own in classes}
    if (key := class_key(name)) in known:
        return known[key]
    near = difflib.get_close_matches(key, known, n=1)
    remedy = f"did you mean {known[near[0]]}?" if near else f"choose among {', '.join(classes)}"
    raise OptionError(f"The recipe's {place} names {name!r}, which is not a class here: {remedy}")


def choose_recipe(
    given: str | Path | Recipe | None,
    base: str | Path | None = None,
    steps: int | None = None,
    has_vector_labels: bool = False,
    points: int = 0,
) -> Recipe:
    """Settle a run's recipe: the defaults, then the file or Recipe, then ``base`` and ``steps``."""
    start = str(base or ("default" if has_vector_labels else IMAGENET))
    if isinstance(given, str | Path):
        given = read_recipe(Path(given), start, has_vector_labels, points)
    recipe = given or default_recipe(start, has_vector_labels, points)
    steps = recipe.steps if steps is None else steps
    return _validate(asdict(recipe) | {"base": str(base or recipe.base), "steps": steps})


def default_recipe(base: str, has_vector_labels: bool, points: int = 0) -> Recipe:
    """The defaults for a run. ``points`` counts the labels to learn from, if they are points.

    Labels drawn in a GIS are few and of one scale, and a trained model needs only a gentle push.
    Thousands of points bear a full one, and their small objects gain from more and smaller crops.
    """
    recipe = Recipe(base=base)
    if has_vector_labels:
        recipe = replace(recipe, zoom=(0.75, 1.33), background_share=0.3, wide_every=0)
    if points >= MANY_POINTS:
        return replace(recipe, steps=5000, crop=160, learning_rate=0.005)
    if base != IMAGENET:
        recipe = replace(recipe, turn_rate=0.003, encoder_turn_rate=0.0015)
        recipe = replace(recipe, keep_statistics=has_vector_labels)
    return recipe


def read_recipe(
    path: Path, base: str = IMAGENET, has_vector_labels: bool = False, points: int = 0
) -> Recipe:
    """Read a TOML file over the defaults. ``base`` is used if the file names none."""
    name = f"the recipe {path}"
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES or content.count(b".") > MAX_DOTS:
            raise ValueError(f"it has over {MAX_BYTES:,} bytes or {MAX_DOTS:,} dots")
        table = tomllib.loads(content.decode("utf-8-sig"))
        defaults = default_recipe(table.get("base", base), has_vector_labels, points)
        return _validate(asdict(defaults) | table, name)
    except (OSError, ValueError, RecursionError) as error:
        raise _refusal(name, error_summary(error)) from error


def _validate(table: dict[str, Any], name: str = "the recipe") -> Recipe:
    try:
        # As JSON, strict mode takes lists for tuples and tables for dataclasses, and no more.
        recipe = _ADAPTER.validate_json(to_json(table, fallback=_as_plain))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        is_unknown = first["type"] in ("unexpected_keyword_argument", "extra_forbidden")
        cause = f"there is no key {key}" if is_unknown else f"{key}: {first['msg'].lower()}"
        raise _refusal(name, " ".join(cause.split())) from None
    if conflict := _find_conflict(recipe):
        raise _refusal(name, conflict)
    try:
        check_spec(ModelSpec(recipe.fields.layout(DOTA_CLASSES), recipe.net, **recipe.scan))
    except ValueError as error:
        raise _refusal(name, str(error)) from None
    return recipe


_ADAPTER = TypeAdapter(Recipe)


def _as_plain(value: Any) -> object:
    """NumPy's numbers and arrays as Python's."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _find_conflict(recipe: Recipe) -> str | None:
    """Say which rule between several values a recipe breaks, if any."""
    passes = recipe.scan.get("passes", (Pass(1),))
    finest, coarsest = recipe.scan.get("gsd_range", (0, 0))
    rules = {
        "subdivisions is over batch_size": recipe.subdivisions > recipe.batch_size,
        f"a batch has over {MAX_BATCH_PIXELS:,} pixels": (
            recipe.batch_size * recipe.crop**2 > MAX_BATCH_PIXELS
        ),
        "zoom must be [least, most]": recipe.zoom[0] > recipe.zoom[1],
        "scan.gsd_range must be [finest, coarsest]": finest > coarsest,
        "scan.passes must start at reduction 1": passes[0].reduction != 1,
        "a pass's min_length is over its max_length": any(
            p.max_length and p.min_length > p.max_length for p in passes
        ),
    }
    return next((rule for rule, is_broken in rules.items() if is_broken), None)


def _refusal(name: str, cause: str) -> OptionError:
    return OptionError(f"Cannot use {name} ({cause}): see docs/training.md for its keys and limits")
