"""Packed training data: safetensors files of JPEG blocks and boxes. Reading them needs no GDAL."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from aerofield.boxes import Bools, Floats, Ints, Table
from aerofield.classes import DOTA_CLASSES, ObjectClass
from aerofield.fields.layout import FieldLayout
from aerofield.labels import Flag
from aerofield.models.spec import ModelSpec
from aerofield.tiling.grid import PixelBounds

BLOCK = 256
REDUCTIONS = (1, 2, 4, 8)
SHARD_BYTES = 12 << 20
JPEG_QUALITY = 92
SHARD_PATTERN = "shard-*.safetensors"

BlockKey = tuple[int, int, int]
"""Reduction, row and column."""


@dataclass(frozen=True)
class Annotations(Table):
    boxes: Floats
    class_ids: Ints
    flags: Ints
    has_heading: Bools


@dataclass(frozen=True)
class SceneAnnotations:
    """What is known about a scene."""

    objects: Annotations
    labelled: Bools
    """Per class: whether its absence from ``objects`` means that there is none."""
    rings: list[Floats]
    """The outlines and holes of the ground to learn from; none if that is all of it."""
    is_upright: bool

    def is_known_at(self, point: Floats) -> bool:
        rings = (ring.astype(np.float32) for ring in self.rings)
        around = sum(cv2.pointPolygonTest(ring, point.tolist(), False) > 0 for ring in rings)
        return not self.rings or around % 2 == 1


@dataclass(frozen=True)
class PackedSheet:
    """A scene, or a part of a large one."""

    truth: SceneAnnotations | None
    """None if it belongs to the scene of the sheet before."""
    blocks: dict[BlockKey, bytes]


def encode_block(rgb: NDArray[np.uint8]) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def write_shard(path: Path, sheets: Sequence[PackedSheet], spec: ModelSpec) -> None:
    tensors: dict[str, NDArray[Any]] = {}
    for number, sheet in enumerate(sheets):
        ends = np.cumsum([0, *map(len, sheet.blocks.values())])
        keys = np.array(list(sheet.blocks), np.int64).reshape(-1, 3)
        parts = {
            "index": np.column_stack([keys, ends[:-1], ends[1:]]),
            "jpeg": np.frombuffer(b"".join(sheet.blocks.values()), np.uint8),
        }
        if truth := sheet.truth:
            parts |= vars(truth.objects) | {
                "labelled": truth.labelled,
                "ring_points": np.concatenate([np.empty((0, 2)), *truth.rings]),
                "ring_ends": np.cumsum(list(map(len, truth.rings)), dtype=np.int64),
                "is_upright": np.array([truth.is_upright]),
            }
        tensors |= {f"{number}.{name}": np.ascontiguousarray(part) for name, part in parts.items()}
    save_file(tensors, path, {"spec": json.dumps(asdict(spec))})


def _read_spec(metadata: dict[str, str]) -> ModelSpec:
    if "spec" in metadata:
        return ModelSpec.from_dict(json.loads(metadata["spec"]))
    known = {kind.name: kind for kind in DOTA_CLASSES}  # the first shards held only the names
    names = json.loads(metadata["classes"])
    return ModelSpec(FieldLayout(tuple(known.get(name, ObjectClass(name)) for name in names)))


def _read_truth(parts: dict[str, NDArray[Any]]) -> SceneAnnotations:
    has_heading = parts.get("has_heading", parts["flags"] != Flag.NO_HEADING)
    return SceneAnnotations(
        Annotations(parts["boxes"], parts["class_ids"], parts["flags"], has_heading),
        parts["labelled"],
        np.split(parts["ring_points"], parts["ring_ends"])[:-1] if "ring_ends" in parts else [],
        bool(parts.get("is_upright", [False])[0]),
    )


class Shards:
    """Random access to the scenes in a folder of shards. Pixels stay on disk until asked for."""

    def __init__(self, folder: Path, cache_bytes: int = 0) -> None:
        self.truths: list[SceneAnnotations] = []
        self.blocks: list[dict[BlockKey, tuple[Any, int, int]]] = []
        """Per scene, each block's bytes: a tensor on disk, and where they start and end in it."""
        for path in sorted(folder.glob(SHARD_PATTERN)):
            shard, sheets = safe_open(path, "numpy"), defaultdict[int, dict[str, Any]](dict)
            self.spec = _read_spec(shard.metadata())
            """The classes, and the scale that the imagery was packed at."""
            for key in shard.keys():  # noqa: SIM118
                number, name = key.split(".")
                read = shard.get_slice if name == "jpeg" else shard.get_tensor
                sheets[int(number)][name] = read(key)
            for _, parts in sorted(sheets.items()):
                if "boxes" in parts:
                    self.truths.append(_read_truth(parts))
                    self.blocks.append({})
                index, jpeg = parts["index"].tolist(), parts["jpeg"]
                self.blocks[-1] |= {tuple(row[:3]): (jpeg, *row[3:]) for row in index}
        self._block = lru_cache(cache_bytes // (3 * BLOCK**2))(self._decode)

    def count_taught(self) -> int:
        return sum(int(np.sum(truth.objects.flags != Flag.CUT)) for truth in self.truths)

    def _decode(self, scene: int, key: BlockKey) -> Any:
        jpeg, start, end = self.blocks[scene][key]
        return cv2.imdecode(jpeg[start:end], cv2.IMREAD_COLOR_RGB)

    def read(self, scene: int, span: PixelBounds, reduction: int) -> NDArray[np.uint8]:
        """``span`` counts reduced pixels. Black where the scene has none."""
        rgb = np.zeros((*span.shape, 3), np.uint8)
        for block in span.blocks(BLOCK):
            if (key := (reduction, block.top // BLOCK, block.left // BLOCK)) in self.blocks[scene]:
                shared = block.clipped(span)
                rgb[shared.within(span)] = self._block(scene, key)[shared.within(block)]
        return rgb
