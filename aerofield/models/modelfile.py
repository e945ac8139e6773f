"""Reading and writing model files: weights, and the spec as JSON, in one safetensors file.

A *variant* is a file with a spec and no weights. It names, by their SHA-256, those of a shipped
model, so that one copy of them serves several ways of scanning.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from aerofield.errors import ModelError, checks_keywords, error_summary
from aerofield.files import atomic_write
from aerofield.models.integrity import UNSEALED, header_end, is_intact, read_header, seal
from aerofield.models.limits import check_spec, check_weights
from aerofield.models.spec import LoupeSpec, ModelSpec

FORMAT_VERSION = 4
SHIPPED = Path(__file__).parent
SUFFIX = ".safetensors"
LOUPE = "loupe."
"""What the names of the loupe's weights start with."""
MAX_HEADER_BYTES = 4_000_000
"""The spec and the list of tensors. The default model's take 0.08 MB."""
TENSOR_TYPES = {"F16", "F32", "F64", "I64", "I32", "I8", "U8", "BOOL"}

Weights = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Model:
    """A trained model: its spec, and the bytes of a self-contained model file.

    Holding the bytes lets it be sent to a worker that cannot see the file.
    """

    name: str
    spec: ModelSpec
    content: bytes

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file: weights and spec."""
        return hashlib.sha256(self.content).hexdigest()

    @property
    def weights(self) -> Weights:
        """The FieldNet's state dict as arrays, without the loupe's."""
        return {name: a for name, a in load(self.content).items() if not name.startswith(LOUPE)}

    def loupe(self) -> "Model":
        """Return the second-stage network as a model of its own."""
        assert self.spec.loupe
        weights = load(self.content)
        own = {n.removeprefix(LOUPE): a for n, a in weights.items() if n.startswith(LOUPE)}
        return pack_weights(f"{self.name}-loupe", self.spec.loupe.model, own)

    def with_loupe(self, loupe: "Model", classes: tuple[str, ...], views: int) -> "Model":
        """Return a copy that has ``loupe`` as its second stage, as in :class:`LoupeSpec`."""
        spec = replace(self.spec, loupe=LoupeSpec(loupe.spec, classes, views))
        prefixed = {LOUPE + name: array for name, array in loupe.weights.items()}
        return pack_weights(self.name, spec, self.weights | prefixed)

    def with_spec(self, spec: ModelSpec) -> "Model":
        """Return a copy with the same weights and another spec."""
        return pack_weights(self.name, spec, load(self.content))


def shipped_models() -> dict[str, Path]:
    """Return the files of the models that come with aerofield, by name."""
    return {path.stem: path for path in sorted(SHIPPED.glob(f"*{SUFFIX}"))}


@checks_keywords
def load_model(name: str | Path = "default") -> Model:
    """Read a shipped model by its name, or a model file of any format by its path.

    Raises:
        ModelError: The file is missing, damaged, too new, or beyond ``models.limits``.
    """
    path = shipped_models().get(str(name), Path(name))
    try:
        if not path.is_file():
            names = ", ".join(shipped_models())
            raise ModelError(f"There is no model {name}: give a {SUFFIX} file, or one of: {names}")
        return _read_model(path)
    except (OSError, SafetensorError, ValueError, RecursionError) as error:
        raise ModelError(
            f"{path} is not a whole aerofield model ({error_summary(error)}): "
            "give a file that `aerofield train` wrote"
        ) from error


def pack_weights(name: str, spec: ModelSpec, weights: Weights) -> Model:
    """Make a model from a spec and a state dict of arrays."""
    return Model(name, spec, _serialise(spec, weights))


def write_model(path: Path, model: Model) -> None:
    """Write a self-contained model file, whole or not at all."""
    with atomic_write(path) as draft:
        draft.write_bytes(model.content)


def write_variant(path: Path, spec: ModelSpec, shipped: Model) -> None:
    """Write a small file that stands for ``shipped.with_spec(spec)`` for as long as that ships."""
    with atomic_write(path) as draft:
        draft.write_bytes(_serialise(spec, {}, weights_sha256=_weights_digest(shipped.content)))


def _serialise(spec: ModelSpec, weights: Weights, **more: str) -> bytes:
    saved = {"format_version": FORMAT_VERSION, "crc32": UNSEALED, **more, **asdict(spec)}
    return seal(save(weights, {"aerofield": json.dumps(saved)}))


def _read_model(path: Path) -> Model:
    saved, content = _read_file(path)
    weights_sha256 = saved.pop("weights_sha256", None)
    spec = ModelSpec.from_dict(saved)
    check_spec(spec)
    if weights_sha256:
        content = _serialise(spec, _shipped_weights(weights_sha256, path))
    shapes = {name: tensor["shape"] for name, tensor in read_header(content).items()}
    check_weights(spec, shapes)
    if spec.loupe:
        check_weights(spec.loupe.model, shapes, LOUPE)
    return Model(path.stem, spec, content)


def _read_file(path: Path) -> tuple[dict[str, Any], bytes]:
    """Return an undamaged file's metadata, brought up to the present format, and its bytes."""
    with path.open("rb") as file:
        if header_end(file.read(8)) > MAX_HEADER_BYTES:
            raise ValueError(f"it has no safetensors header of up to {MAX_HEADER_BYTES:,} bytes")
    with safe_open(path, "numpy") as tensors:
        saved = json.loads((tensors.metadata() or {}).get("aerofield", "null"))
    if not isinstance(saved, dict) or type(version := saved.pop("format_version", None)) is not int:
        raise ValueError("it has no spec")
    if version > FORMAT_VERSION:
        raise ModelError(f"{path} was made by a newer aerofield: upgrade to use it")
    # Escaped, half of a UTF-16 pair is valid JSON, but it cannot be printed or written.
    json.dumps(saved, ensure_ascii=False).encode()
    content = path.read_bytes()
    if unknown := {tensor["dtype"] for tensor in read_header(content).values()} - TENSOR_TYPES:
        raise ValueError(f"it has weights of type {min(unknown)}")
    if not is_intact(content, has_checksum=saved.pop("crc32", None) is not None):
        raise ModelError(f"{path} has been damaged or changed since it was saved: copy it again")
    if version == 1:
        _upgrade_format_1(saved)
    return saved, content


def _upgrade_format_1(saved: dict[str, Any]) -> None:
    """Fill in what was fixed in format 1. Later formats only added keys that have defaults."""
    saved["sharpening"] = 2.0
    if isinstance(net := saved.get("net"), dict) and isinstance(net.get("head_widths"), list):
        net["head_kernels"] = [3] * len(net["head_widths"])


def _shipped_weights(sha256: object, variant: Path) -> Weights:
    for path in shipped_models().values():
        if _weights_digest(content := path.read_bytes()) == sha256:
            return load(content)
    raise ModelError(
        f"{variant} has no weights of its own, and those that it names are not installed whole: "
        "install the version of aerofield that it came with"
    )


def _weights_digest(content: bytes) -> str:
    return hashlib.sha256(memoryview(content)[header_end(content) :]).hexdigest()
