"""The model file: weights, and the spec as JSON, in one safetensors file."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from aerofield.errors import ModelError, error_summary
from aerofield.files import atomic_write
from aerofield.models.spec import LoupeSpec, ModelSpec

FORMAT_VERSION = 3
SHIPPED = Path(__file__).parent
SUFFIX = ".safetensors"
LOUPE = "loupe."
"""What the names of the loupe's weights start with."""

Weights = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Model:
    """It holds the file's bytes, so that it can be sent to a worker that cannot see the file."""

    name: str
    spec: ModelSpec
    content: bytes

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def weights(self) -> Weights:
        """The FieldNet's own."""
        return {name: a for name, a in load(self.content).items() if not name.startswith(LOUPE)}

    def loupe(self) -> "Model":
        assert self.spec.loupe
        weights = load(self.content)
        own = {n.removeprefix(LOUPE): a for n, a in weights.items() if n.startswith(LOUPE)}
        return pack_weights(f"{self.name}-loupe", self.spec.loupe.model, own)

    def with_loupe(self, loupe: "Model", classes: tuple[str, ...], views: int) -> "Model":
        spec = replace(self.spec, loupe=LoupeSpec(loupe.spec, classes, views))
        theirs = {LOUPE + name: array for name, array in loupe.weights.items()}
        return pack_weights(self.name, spec, self.weights | theirs)

    def with_spec(self, spec: ModelSpec) -> "Model":
        return pack_weights(self.name, spec, load(self.content))


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob(f"*{SUFFIX}"))}


def load_model(name: str | Path = "default") -> Model:
    path = shipped_models().get(str(name), Path(name))
    if not path.is_file():
        names = ", ".join(shipped_models())
        raise ModelError(f"There is no model {name}: give a {SUFFIX} file, or one of: {names}")
    try:
        with safe_open(path, "numpy") as file:
            saved = json.loads((file.metadata() or {})["aerofield"])
        if (version := saved.pop("format_version")) > FORMAT_VERSION:
            raise ModelError(f"{path} was made by a newer aerofield: upgrade to use it")
        if version == 1:
            saved["net"]["head_kernels"] = [3] * len(saved["net"]["head_widths"])
            saved["sharpening"] = 2.0
        return Model(path.stem, ModelSpec.from_dict(saved), path.read_bytes())
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError(
            f"{path} is not a whole aerofield model ({error_summary(error)}): "
            "give a file that `aerofield train` wrote"
        ) from error


def pack_weights(name: str, spec: ModelSpec, weights: Weights) -> Model:
    metadata = json.dumps({"format_version": FORMAT_VERSION, **asdict(spec)})
    return Model(name, spec, save(weights, {"aerofield": metadata}))


def write_model(path: Path, model: Model) -> None:
    with atomic_write(path) as draft:
        draft.write_bytes(model.content)
