"""What ``aerofield train`` says when it is done."""

from pathlib import Path

from aerofield.models.modelfile import load_model
from aerofield.training.recipe import IMAGENET

CHARTS, GROUND = ".training.png", ".training.gpkg"
"""The suffixes of a run's report, beside its model."""


def summary(model: Path) -> str:
    spec, lines = load_model(model).spec, []
    if held_out := spec.training.get("held_out"):
        lines.append(f"Held out: mAP50 {held_out['map50']}")
        lines += [
            f"{ap:>7.1f}  {name} ({held_out['labels'][name]:,} labels), "
            f"threshold {spec.thresholds[name]:g}"
            for name, ap in held_out["ap50"].items()
        ]
    base = spec.training["base"]
    inherited = "" if base == IMAGENET else f", inherited from the model {base}"
    report = [str(path) for s in (CHARTS, GROUND) if (path := model.with_suffix(s)).exists()]
    lines.append(f"Licence{inherited}: {spec.licence}")
    if report:
        lines.append(f"Report: {', '.join(report)}")
    return "\n".join([*lines, f"Wrote {model}"])
