"""Runs that are stopped, and files that are damaged or changed between runs."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from safetensors.numpy import load_file, save_file

import aerofield
from aerofield.errors import DatasetError, OutputError
from aerofield.files import Outputs
from aerofield.models.modelfile import load_model
from aerofield.training import trainer
from aerofield.training.data.shards import CHECKSUMS, Shards
from aerofield.training.trainer import Trainer
from tests.training.ships import TORCH, quick
from tests.training.tents import draw_camp


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def zero_a_page(path):
    with path.open("rb+") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


def train(data, path, **changes):
    return aerofield.train(data, path, recipe=quick(4, **changes), device=TORCH)


@pytest.fixture
def steps(monkeypatch):
    """The steps that are begun. The third is interrupted."""
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    step, begun = Trainer.step, []

    def interrupted(self, *batch):
        begun.append(self.steps_done)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return step(self, *batch)

    monkeypatch.setattr(Trainer, "step", interrupted)
    return begun


@pytest.fixture(scope="module")
def uninterrupted(shards, tmp_path_factory):
    return load_model(train(shards, tmp_path_factory.mktemp("whole") / "m.safetensors")).weights


@pytest.mark.parametrize(
    ("damage", "then"), [(None, [2, 3]), (truncate, [0, 1, 2, 3]), (zero_a_page, [0, 1, 2, 3])]
)
def test_an_interrupted_run_ends_with_the_same_weights(
    shards, uninterrupted, steps, tmp_path, damage, then
):
    with pytest.raises(KeyboardInterrupt):
        train(shards, tmp_path / "m.safetensors")
    if damage:
        damage(*tmp_path.glob("*.work/checkpoint-*"))
    # How the model scans is no part of its training, so that may change.
    resumed = train(shards, tmp_path / "m.safetensors", scan={"max_gsd": 20})
    assert steps[3:] == then
    assert list(tmp_path.iterdir()) == [resumed]
    np.testing.assert_equal(load_model(resumed).weights, uninterrupted)


@pytest.mark.parametrize("damage", [truncate, zero_a_page, Path.unlink])
def test_damaged_work_shards_are_packed_again(data, tmp_path, damage):
    folder = aerofield.train(data, tmp_path / "m.safetensors", pack_only=True)
    (shard,) = folder.glob("shard-*")
    whole = shard.read_bytes()
    damage(shard)
    assert aerofield.train(data, tmp_path / "m.safetensors", pack_only=True) == folder
    assert shard.read_bytes() == whole


@pytest.mark.parametrize(
    ("damage", "has_checksums"), [(truncate, True), (zero_a_page, True), (truncate, False)]
)
def test_a_users_damaged_shards_get_one_line(shards, tmp_path, damage, has_checksums):
    folder = shutil.copytree(shards, tmp_path / "shards")
    damage(*folder.glob("shard-*"))
    if not has_checksums:
        (folder / CHECKSUMS).unlink()
    with pytest.raises(DatasetError, match="copy the shards again"):
        train(folder, tmp_path / "m.safetensors")
    assert list(tmp_path.iterdir()) == [folder]


def test_shards_of_0_2_0_open_and_earlier_ones_are_refused(shards, tmp_path):
    """Those of 0.2.0 have no checksums, and no more than this in their spec."""
    (path,) = shards.glob("shard-*")
    ship = {"name": "ship", "has_front": True, "is_round": False, "group": 0}
    spec = {"layout": {"classes": [ship | {"typical_length_m": 40}]}}
    (old := tmp_path / "old").mkdir()
    save_file(load_file(path), old / path.name, {"spec": json.dumps(spec)})
    assert load_model(train(old, tmp_path / "m.safetensors")).spec.training["objects"] == 64
    save_file(load_file(path), old / path.name, {"classes": '["ship"]'})
    with pytest.raises(DatasetError, match="pack again"):
        Shards(old)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="only Linux lists its mappings")
def test_shards_are_not_kept_mapped(shards):
    opened = Shards(shards)
    assert opened.count_positives() == 64
    assert str(shards) not in Path("/proc/self/maps").read_text()


def test_shards_are_packed_again_when_a_vrts_source_changes(tmp_path):
    draw_camp(tmp_path / "camp.tif").to_file(tmp_path / "tents.gpkg")
    rasterio.shutil.copy(tmp_path / "camp.tif", tmp_path / "camp.vrt", driver="VRT")

    def pack():
        paths = tmp_path / "camp.vrt", tmp_path / "m.safetensors"
        return Shards(aerofield.train(*paths, labels=tmp_path / "tents.gpkg", pack_only=True))

    before = pack().fingerprint()
    draw_camp(tmp_path / "camp.tif", seed=1)
    assert pack().fingerprint() != before


@pytest.mark.parametrize("name", ["shard-*", "checkpoint-*", "m.safetensors"])
def test_a_full_disk_gets_one_line_and_the_same_run_then_ends(data, tmp_path, monkeypatch, name):
    """By the time that the model is written, its report is in place."""
    write = Path.write_bytes

    def write_half(path, content):
        if not path.match(name):
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="No space left"):
        patch.setattr(Path, "write_bytes", write_half)
        train(data, tmp_path / "m.safetensors")
    train(data, tmp_path / "m.safetensors")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.safetensors", "m.training.png"]


def test_a_second_run_to_one_model_is_refused(shards, tmp_path):
    with Outputs() as first:
        first.reserve(tmp_path / "m.safetensors")
        with pytest.raises(OutputError, match="Another run"):
            train(shards, tmp_path / "m.safetensors")
