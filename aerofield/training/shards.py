"""Packed training data: safetensors files of JPEG blocks and boxes. Reading them needs no GDAL."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from aerofield.boxes import Bools, Floats, Ints, Table

BLOCK = 256
REDUCTIONS = (1, 2, 4, 8)
SHARD_BYTES = 12 << 20
JPEG_QUALITY = 92
SHARD_PATTERN = "shard-*.safetensors"

BlockKey = tuple[int, int, int]
"""Reduction, row and column."""


@dataclass(frozen=True)
class Objects(Table):
    boxes: Floats
    class_ids: Ints
    flags: Ints


@dataclass(frozen=True)
class PackedScene:
    objects: Objects
    labelled: Bools
    """Per class: whether its absence from ``objects`` means that there is none."""
    blocks: dict[BlockKey, bytes]


def encode_block(rgb: NDArray[np.uint8]) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def write_shard(path: Path, scenes: Sequence[PackedScene], class_names: list[str]) -> None:
    tensors: dict[str, NDArray[Any]] = {}
    for number, scene in enumerate(scenes):
        ends = np.cumsum([0, *map(len, scene.blocks.values())])
        keys = np.array(list(scene.blocks), np.int64).reshape(-1, 3)
        parts = vars(scene.objects) | {
            "labelled": scene.labelled,
            "index": np.column_stack([keys, ends[:-1], ends[1:]]),
            "jpeg": np.frombuffer(b"".join(scene.blocks.values()), np.uint8),
        }
        tensors |= {f"{number}.{name}": np.ascontiguousarray(part) for name, part in parts.items()}
    save_file(tensors, path, {"scenes": str(len(scenes)), "classes": json.dumps(class_names)})


class Shards:
    """Random access to the scenes in a folder of shards. Pixels stay on disk until asked for."""

    def __init__(self, folder: Path, cache_bytes: int = 0) -> None:
        self.objects: list[Objects] = []
        self.labelled: list[Bools] = []
        self.class_names: list[str] = []
        self.blocks: list[dict[BlockKey, slice]] = []
        self._jpeg: list[Any] = []
        for path in sorted(folder.glob(SHARD_PATTERN)):
            shard = safe_open(path, "numpy")
            self.class_names = json.loads(shard.metadata()["classes"])
            for number in range(int(shard.metadata()["scenes"])):
                boxes, class_ids, flags, labelled, index = (
                    shard.get_tensor(f"{number}.{name}")
                    for name in ("boxes", "class_ids", "flags", "labelled", "index")
                )
                self.objects.append(Objects(boxes, class_ids, flags))
                self.labelled.append(labelled)
                self.blocks.append({tuple(row[:3]): slice(*row[3:]) for row in index.tolist()})
                self._jpeg.append(shard.get_slice(f"{number}.jpeg"))
        self._block = lru_cache(cache_bytes // (3 * BLOCK**2))(self._decode)

    def _decode(self, scene: int, key: BlockKey) -> Any:
        return cv2.imdecode(self._jpeg[scene][self.blocks[scene][key]], cv2.IMREAD_COLOR_RGB)

    def read(self, scene: int, reduction: int, rows: range, cols: range) -> NDArray[np.uint8]:
        """Sew together a rectangle of blocks; black where the scene has none."""
        sheet = np.zeros((len(rows), BLOCK, len(cols), BLOCK, 3), np.uint8)
        for i, row in enumerate(rows):
            for j, col in enumerate(cols):
                if (key := (reduction, row, col)) in self.blocks[scene]:
                    sheet[i, :, j] = self._block(scene, key)
        return sheet.reshape(len(rows) * BLOCK, len(cols) * BLOCK, 3)
