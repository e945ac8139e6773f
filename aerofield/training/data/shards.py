"""Shards: packed training data, as safetensors files of JPEG blocks and boxes.

A shard holds sheets, each a scene or a part of one. Sheet ``n`` has the tensors ``n.jpeg`` (its
blocks, end to end) and ``n.index`` (a row a block: reduction, row, column, first byte, end). A
scene's first sheet has its annotations too. Reading shards needs no GDAL.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from aerofield.boxes import Bools, Floats, Ints, Table
from aerofield.errors import DatasetError, error_summary, option
from aerofield.labels import Flag
from aerofield.models.spec import ModelSpec
from aerofield.tiling.grid import PixelBounds

BLOCK = 256
"""A block's side in pixels, at any reduction."""
REDUCTIONS = (1, 2, 4, 8)
SHARD_BYTES = 12 << 20
JPEG_QUALITY = 92
SHARD_PATTERN = "shard-*.safetensors"
CHECKSUMS = "SHA256SUMS"
"""The file that lists a folder's shards, as ``sha256sum`` does. Folders from 0.2.0 have none."""

BlockKey = tuple[int, int, int]
"""Reduction, row and column."""


@dataclass(frozen=True)
class Annotations(Table):
    """Ground truth objects: ``boxes`` is (n, 5) in pixels, and the other columns are (n,)."""

    boxes: Floats
    class_ids: Ints
    flags: Ints
    has_heading: Bools


@dataclass(frozen=True)
class SceneAnnotations:
    """A scene's ground truth, and where and for which classes it is complete."""

    objects: Annotations
    labelled: Bools
    """(classes,): whether a class's absence from ``objects`` means that there is none."""
    rings: list[Floats]
    """The outlines and holes (n, 2) of the ground to learn from; none if that is all of it."""
    is_upright: bool

    def is_known_at(self, point: Floats) -> bool:
        """Whether a point (2,) lies on the ground to learn from."""
        rings = (ring.astype(np.float32) for ring in self.rings)
        around = sum(cv2.pointPolygonTest(ring, point.tolist(), False) > 0 for ring in rings)
        return not self.rings or around % 2 == 1


@dataclass(frozen=True)
class PackedSheet:
    """A scene, or a part of a large one, as JPEG blocks."""

    annotations: SceneAnnotations | None
    """None if it belongs to the scene of the sheet before."""
    blocks: dict[BlockKey, bytes]


class BlockPlace(NamedTuple):
    """Where a block's bytes are."""

    path: Path
    start: int
    length: int


def encode_block(rgb: NDArray[np.uint8]) -> bytes:
    """Compress a block (rows, columns, 3) to JPEG."""
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def write_shard(path: Path, sheets: Sequence[PackedSheet], spec: ModelSpec) -> None:
    """Write one shard, and add it to its folder's checksums."""
    tensors: dict[str, NDArray[Any]] = {}
    for number, sheet in enumerate(sheets):
        ends = np.cumsum([0, *map(len, sheet.blocks.values())])
        keys = np.array(list(sheet.blocks), np.int64).reshape(-1, 3)
        parts = {
            "index": np.column_stack([keys, ends[:-1], ends[1:]]),
            "jpeg": np.frombuffer(b"".join(sheet.blocks.values()), np.uint8),
        }
        if scene := sheet.annotations:
            parts |= vars(scene.objects) | {
                "labelled": scene.labelled,
                "ring_points": np.concatenate([np.empty((0, 2)), *scene.rings]),
                "ring_ends": np.cumsum(list(map(len, scene.rings)), dtype=np.int64),
                "is_upright": np.array([scene.is_upright]),
            }
        tensors |= {f"{number}.{name}": np.ascontiguousarray(part) for name, part in parts.items()}
    content = save(tensors, {"spec": json.dumps(asdict(spec))})
    path.write_bytes(content)
    with path.with_name(CHECKSUMS).open("ab") as checksums:
        checksums.write(f"{hashlib.sha256(content).hexdigest()}  {path.name}\n".encode())


def matches_checksums(folder: Path) -> bool:
    """Whether a folder holds just the shards that were packed into it, each unchanged."""
    try:
        lines = []
        for path in sorted(folder.glob(SHARD_PATTERN)):
            with path.open("rb") as file:
                lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}")
        return bool(lines) and (folder / CHECKSUMS).read_text("ascii").splitlines() == lines
    except (OSError, ValueError):
        return False


def verify_shards(folder: Path) -> None:
    """Refuse a user's folder of shards that has checksums and does not match them."""
    if (folder / CHECKSUMS).exists() and not matches_checksums(folder):
        raise _damaged(folder, f"a shard is missing, or does not match {CHECKSUMS}")


def _damaged(path: Path, cause: str) -> DatasetError:
    return DatasetError(
        f"Cannot use {path} ({cause}): copy the shards again, "
        f"or pack again with {option('pack_only', True)}"
    )


class Shards:
    """Random access to the scenes in a folder of shards.

    Pixels stay on disk until asked for, and ``cache_bytes`` of them are kept decoded. No file is
    held open or mapped, since Windows could not then delete it.

    Attributes:
        spec: The classes, and the scale that the imagery was packed at.
        scenes: Each scene's annotations.
        blocks: Each scene's blocks.
    """

    spec: ModelSpec

    def __init__(self, folder: Path, cache_bytes: int = 0) -> None:
        self.scenes: list[SceneAnnotations] = []
        self.blocks: list[dict[BlockKey, BlockPlace]] = []
        for path in sorted(folder.glob(SHARD_PATTERN)):
            try:
                self._add(path)
            except (OSError, SafetensorError, LookupError, TypeError, ValueError) as error:
                raise _damaged(path, error_summary(error)) from error
        self._block = lru_cache(cache_bytes // (3 * BLOCK**2))(self._decode)

    def _add(self, path: Path) -> None:
        sheets = defaultdict[int, dict[str, NDArray[Any]]](dict)
        with safe_open(path, "numpy") as shard:
            if "spec" not in (metadata := shard.metadata() or {}):
                raise ValueError("it was not packed by aerofield 0.2.0 or later")
            self.spec = ModelSpec.from_dict(json.loads(metadata["spec"]))
            for key in shard.keys():  # noqa: SIM118
                number, name = key.split(".")
                if name != "jpeg":
                    sheets[int(number)][name] = shard.get_tensor(key)
        starts = _tensor_starts(path)
        for sheet, parts in sorted(sheets.items()):
            if "boxes" in parts:
                self.scenes.append(_read_annotations(parts))
                self.blocks.append({})
            for reduction, row, col, start, end in parts["index"].tolist():
                place = BlockPlace(path, starts[f"{sheet}.jpeg"] + start, end - start)
                self.blocks[-1][reduction, row, col] = place

    def count_positives(self) -> int:
        """Count the objects that are learnt from."""
        return sum(int(np.sum(scene.objects.flags != Flag.CUT)) for scene in self.scenes)

    def fingerprint(self) -> str:
        """Hash the annotations and the blocks' compressed sizes, which tell data sets apart."""
        state = hashlib.sha256()
        for scene, blocks in zip(self.scenes, self.blocks, strict=True):
            lengths = np.array([place.length for place in blocks.values()])
            for array in (*vars(scene.objects).values(), scene.labelled, *scene.rings, lengths):
                state.update(array.tobytes())
        return state.hexdigest()

    def read(self, scene: int, span: PixelBounds, reduction: int) -> NDArray[np.uint8]:
        """Read pixels (rows, columns, 3). ``span`` counts reduced ones; missing ones are black."""
        rgb = np.zeros((*span.shape, 3), np.uint8)
        for block in span.blocks(BLOCK):
            key = reduction, block.top // BLOCK, block.left // BLOCK
            if place := self.blocks[scene].get(key):
                shared = block.clipped(span)
                rgb[shared.within(span)] = self._block(place)[shared.within(block)]
        return rgb

    @staticmethod
    def _decode(place: BlockPlace) -> NDArray[np.uint8]:
        try:
            jpeg = np.fromfile(place.path, np.uint8, place.length, offset=place.start)
            rgb = cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)
        except (OSError, ValueError, cv2.error) as error:
            raise _damaged(place.path, error_summary(error)) from error
        if rgb is None:
            raise _damaged(place.path, "a block of pixels is damaged")
        return np.asarray(rgb, np.uint8)


def _tensor_starts(path: Path) -> dict[str, int]:
    """Each tensor's first byte in a safetensors file: its header's length, the header, the data."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        del header["__metadata__"]
        return {name: file.tell() + entry["data_offsets"][0] for name, entry in header.items()}


def _read_annotations(parts: dict[str, NDArray[Any]]) -> SceneAnnotations:
    return SceneAnnotations(
        Annotations(parts["boxes"], parts["class_ids"], parts["flags"], parts["has_heading"]),
        parts["labelled"],
        np.split(parts["ring_points"], parts["ring_ends"])[:-1],
        bool(parts["is_upright"][0]),
    )
