"""The limits on a model's spec, so that a small file cannot ask for much time or memory."""

import re
from collections.abc import Iterator, Mapping
from math import prod

from aerofield.fields.layout import FieldLayout
from aerofield.models.spec import ModelSpec, NetConfig

STRIDES = (4, 8, 16, 32)
"""The strides, in pixels, at which a network has features."""
REDUCTIONS = (1, 2, 4, 8, 16, 32)
"""How many times a pass may downsample the imagery."""
DECODERS = ("u-net", "fcn", "fpn")
MAX_CLASSES, MAX_PASSES, MAX_SIZE_RANGES = 5000, 16, 16
MAX_VIEWS, MAX_LOUPE_VIEWS = 8, 4
MAX_GSD_LEVELS, MAX_ENLARGEMENT = 32, 8
MAX_WIDTH, MAX_DEPTH, MAX_KERNEL = 4096, 64, 31
MIN_SCALE, MAX_SCALE = 1e-3, 1e3
"""Bounds on the positive factors: ``alpha``, ``sharpening`` and the slopes of calibration."""

Rules = Iterator[tuple[bool, str]]
"""Whether each rule is kept, and what it asks for."""


def check_spec(spec: ModelSpec) -> None:
    """Raise ValueError with the first limit that ``spec`` breaks."""
    _check(_layout_rules(spec.layout))
    check_architecture(spec.net, spec.layout)
    _check(_scan_rules(spec))
    if loupe := spec.loupe:
        _check(_loupe_rules(spec))
        check_spec(loupe.model)


def check_architecture(net: NetConfig, layout: FieldLayout) -> None:
    """Raise ValueError unless a FieldNet can be built from these."""
    _check(_architecture_rules(net, layout.strides))


def check_weights(spec: ModelSpec, shapes: Mapping[str, list[int]], prefix: str = "") -> None:
    """Raise ValueError unless the tensors named ``prefix...`` can fill the decoder and the heads.

    So the memory that a network takes is bounded by its file's size. The encoder's share is known
    only to timm, and is checked as it is built.
    """
    net, layout = spec.net, spec.layout
    finest = STRIDES.index(min(layout.strides))
    if net.decoder == "fpn":
        convs = [(max(net.widths), len(layout.bands))]
    else:
        convs = list(zip(net.widths, net.depths, strict=True))[finest:]
    needed = sum(count * 3 * 3 * width**2 for width, count in convs)
    held = sum(prod(shape) for name, shape in shapes.items() if name.startswith(f"{prefix}decoder"))
    fits = held >= needed
    for number, (width, kernel) in enumerate(zip(net.head_widths, net.head_kernels, strict=True)):
        head, level = f"{prefix}heads.{number}", STRIDES.index(layout.strides[number])
        inputs = max(net.widths) if net.decoder == "fpn" else net.widths[level]
        fits &= shapes.get(f"{head}.0.0.weight") == [width, inputs, kernel, kernel]
        fits &= shapes.get(f"{head}.1.weight") == [layout.channels, width, 1, 1]
        fits &= shapes.get(f"{head}.1.bias") == [layout.channels]
    if not fits:
        raise ValueError("its weights do not fit the network that it names")


def _check(rules: Rules) -> None:
    for is_kept, demand in rules:
        if not is_kept:
            raise ValueError(f"it needs {demand}")


def _layout_rules(layout: FieldLayout) -> Rules:
    names = layout.names
    yield 1 <= len(names) <= MAX_CLASSES, f"1 to {MAX_CLASSES} classes"
    yield len(set(names)) == len(names), "a different name for each class"
    yield all(0 <= kind.group < MAX_CLASSES for kind in layout.classes), "groups from 0 upwards"
    yield all((kind.typical_length_m or 0) >= 0 for kind in layout.classes), "positive lengths"
    ranges = [kind.length_range_m for kind in layout.classes if kind.length_range_m]
    yield all(0 <= shortest <= longest for shortest, longest in ranges), "length ranges that rise"
    yield MIN_SCALE <= layout.alpha <= MAX_SCALE, f"an alpha from {MIN_SCALE} to {MAX_SCALE:g}"


def _architecture_rules(net: NetConfig, strides: list[int]) -> Rules:
    yield bool(re.fullmatch(r"[\w.-]+", net.encoder)), "hourglass or a timm model as its encoder"
    yield net.decoder in DECODERS, f"a decoder among {', '.join(DECODERS)}"
    yield 1 <= len(strides) <= MAX_SIZE_RANGES, f"1 to {MAX_SIZE_RANGES} bands"
    yield set(strides) <= set(STRIDES), f"bands at strides among {STRIDES}"
    yield (
        len(net.widths) == len(net.depths) == len(STRIDES),
        f"widths and depths for each of the strides {STRIDES}",
    )
    yield (
        len(net.head_widths) == len(net.head_kernels) == len(strides),
        f"head_widths and head_kernels for each band, at strides {strides}",
    )
    widths = (*net.widths, *net.head_widths)
    yield all(1 <= width <= MAX_WIDTH for width in widths), f"widths from 1 to {MAX_WIDTH}"
    yield all(0 <= depth <= MAX_DEPTH for depth in net.depths), f"depths from 0 to {MAX_DEPTH}"
    kernels = range(1, MAX_KERNEL + 1, 2)
    yield all(size in kernels for size in net.head_kernels), f"odd head_kernels up to {MAX_KERNEL}"


def _scan_rules(spec: ModelSpec) -> Rules:
    yield 1 <= spec.views <= MAX_VIEWS, f"1 to {MAX_VIEWS} views"
    yield 1 <= len(spec.passes) <= MAX_PASSES, f"1 to {MAX_PASSES} passes"
    reductions = {scale.reduction for scale in spec.passes}
    reductions |= {scale.cue.reduction for scale in spec.passes if scale.cue}
    yield reductions <= set(REDUCTIONS), f"passes and cues at reductions among {REDUCTIONS}"
    yield min(*spec.gsd_range, spec.max_gsd) > 0, "a gsd_range and a max_gsd above 0"
    yield 1 <= spec.max_enlargement <= MAX_ENLARGEMENT, f"an enlargement of 1 to {MAX_ENLARGEMENT}"
    yield len(spec.by_gsd) <= MAX_GSD_LEVELS, f"at most {MAX_GSD_LEVELS} pixel sizes in by_gsd"
    yield all(level.gsd > 0 for level in spec.by_gsd), "pixel sizes above 0 in by_gsd"
    tables = [spec.thresholds, *(level.thresholds for level in spec.by_gsd)]
    yield all(0 <= least <= 1 for t in tables for least in t.values()), "thresholds from 0 to 1"
    lines = [*spec.score_lines.values(), *spec.heading_lines.values()]
    yield all(len(line) == 2 for line in lines), "a slope and an intercept in each calibration line"
    yield (
        all(MIN_SCALE <= slope <= MAX_SCALE and abs(shift) <= MAX_SCALE for slope, shift in lines),
        f"calibration slopes from {MIN_SCALE} to {MAX_SCALE:g}, and intercepts no larger",
    )
    yield MIN_SCALE <= spec.sharpening <= MAX_SCALE, "a sharpening above 0"
    ranges = spec.int8_ranges
    yield all(len(pair) == 2 for pair in ranges.values()), "two numbers in each int8 range"
    readouts = {f"heads.{number}.1" for number in range(len(spec.layout.bands))}
    yield not ranges or readouts <= ranges.keys(), "an int8 range for every convolution, or none"


def _loupe_rules(spec: ModelSpec) -> Rules:
    assert spec.loupe
    own = spec.loupe.model
    yield 1 <= spec.loupe.views <= MAX_LOUPE_VIEWS, f"1 to {MAX_LOUPE_VIEWS} views for its loupe"
    yield own.loupe is None, "one loupe at most"
    yield own.layout.names == spec.layout.names, "the same classes in its loupe"
    yield own.layout.strides == [STRIDES[-1]], f"a loupe at stride {STRIDES[-1]}"
