import re
import shlex

import geopandas
import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

import aerofield
from aerofield.boxes import to_quads
from aerofield.classes import DOTA_CLASSES, ObjectClass
from aerofield.datasets.vector import mark_upright
from aerofield.demo.scene import CRS, GSD, NORTH, WEST
from aerofield.fields.layout import FieldLayout
from aerofield.labels import Flag, LabelledScene, Labels
from aerofield.models.modelfile import load_model
from aerofield.models.spec import ModelSpec
from aerofield.net.fieldnet import build_net
from aerofield.training.data import packing, sampling
from aerofield.training.data.plan import infer_classes, infer_gsd, plan_data
from aerofield.training.data.sampling import CropSampler
from aerofield.training.data.shards import Shards
from aerofield.training.data.sources import DataSources
from aerofield.training.init_weights import init_weights
from aerofield.training.recipe import Recipe, default_recipe
from tests.helpers import ROOT, refusal, run
from tests.training.ships import TORCH
from tests.training.tents import SIDE, draw_camp, western

BRIEF = "batch_size = 8\ncrop = 96\nlearning_rate = 0.006\nsteps = {}"


@pytest.fixture(scope="module")
def camp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("camp")
    labels = draw_camp(folder / "scene.tif")
    western(labels, 0.45).to_file(folder / "boats.gpkg")
    draw_camp(folder / "other.tif", seed=1).to_file(folder / "other.gpkg")
    return folder, labels


def split_of(scene, labels, aoi=None):
    asked = DataSources([str(scene)], labels, aoi=aoi)
    return plan_data(asked, default_recipe("default", True), load_model().spec)


def test_the_manuals_walk_through(camp, monkeypatch):
    monkeypatch.chdir(camp[0])
    manual = (ROOT / "docs" / "fine-tuning.md").read_text()
    commands = re.findall(r"^aerofield (.*)$", manual, re.M)[:4]
    first, scan, again, judge = ([*shlex.split(line), "--device", TORCH] for line in commands)
    (camp[0] / "first.toml").write_text(BRIEF.format(110))
    (camp[0] / "again.toml").write_text(BRIEF.format(25))

    said = run(*first, "--recipe", "first.toml", "-q").stdout
    assert "inherited from the model default: Non-commercial" in said
    assert "Held out: mAP50" in said
    assert set(geopandas.read_file("boats.training.gpkg", layer="ground").use) == {
        "learnt from",
        "held out",
    }
    assert run(*scan).exit_code == 0
    found = geopandas.read_file("found.gpkg", layer="detections")
    assert len(found) == pytest.approx(len(camp[1]), rel=0.1)

    drawn_in = camp[1].to_crs(found.crs)[["geometry"]][:5]
    found = found[~found.intersects(drawn_in.union_all())]
    found.to_file("found.gpkg", layer="detections")
    drawn_in.to_file("found.gpkg", layer="detections", mode="a")
    assert run(*again, "--recipe", "again.toml", "-q").exit_code == 0
    assert run(*judge, "-q").exit_code == 0
    scores = aerofield.evaluate(
        "other.tif", "better.safetensors", labels="other.gpkg", device=TORCH
    )
    assert scores["map50"] > 80
    assert scores["heading_median_deg"] < 20


def test_only_ground_near_the_labels_is_used_and_a_fifth_is_held_out(camp):
    split = split_of(camp[0] / "scene.tif", camp[0] / "boats.gpkg")
    (learnt,), (held,) = split.train, split.val
    assert (learnt.area | held.area).bounds[2] < 0.55 * SIDE
    assert (learnt.area & held.area).area < 0.01 * held.area.area
    is_taught, is_scored = (scene.labels.flags != Flag.CUT for scene in (learnt, held))
    assert not np.any(is_taught & is_scored)
    assert is_scored.mean() == pytest.approx(0.2, abs=0.05)


def test_labels_of_another_date_say_nothing_of_this_ones_ground(camp, tmp_path):
    camp[1].assign(scene="scene.tif").to_file(tmp_path / "tents.gpkg")
    scenes = [str(camp[0] / name) for name in ("scene.tif", "other.tif")]
    asked = DataSources(scenes, tmp_path / "tents.gpkg")
    split = plan_data(asked, Recipe(), None)
    assert {scene.image.name for scene in split.train + split.val} == {"scene.tif"}


def test_an_aoi_marks_the_ground_exactly(camp):
    aoi = geopandas.GeoSeries([shapely.box(WEST, NORTH - 100, WEST + 150, NORTH)], crs=CRS)
    split = split_of(camp[0] / "scene.tif", camp[0] / "boats.gpkg", aoi.to_crs(4326))
    used = shapely.union_all([scene.area for scene in (*split.train, *split.val)])
    assert used.bounds == pytest.approx((0, 0, 150 / GSD, 100 / GSD), abs=1)


def test_a_few_labels_are_all_learnt_from(camp, tmp_path, caplog):
    camp[1][:6].to_file(tmp_path / "few.geojson")
    split = split_of(camp[0] / "scene.tif", tmp_path / "few.geojson")
    assert not split.val
    assert "Nothing is held out" in caplog.text


def test_unlabelled_tents_are_never_taught_as_background(camp, tmp_path, monkeypatch):
    """With small sheets and shards, so that the scene spans several files."""
    monkeypatch.setattr(sampling, "augment_colour", lambda rgb, _: rgb)
    monkeypatch.setattr(sampling, "degrade", lambda rgb, *_: rgb)
    monkeypatch.setattr(packing, "REDUCTIONS", (1, 2))
    monkeypatch.setattr(packing, "SHEET", 512)
    monkeypatch.setattr(packing, "SHARD_BYTES", 0)
    folder = aerofield.train(
        camp[0] / "scene.tif", tmp_path / "m.safetensors", labels=camp[0] / "boats.gpkg",
        pack_only=True,
    )  # fmt: skip
    shards, rng = Shards(folder), np.random.default_rng(0)
    assert len(list(folder.glob("shard-*"))) > len(shards.scenes) == 1
    sampler, strays, yellow = CropSampler(shards, shards.spec, Recipe()), 0, 0
    for crop in (sampler.draw(rng, 128) for _ in range(30)):
        rows, cols = np.nonzero((crop.rgb[2::4, 2::4, 0] > 200) & crop.is_known)
        labelled = shapely.union_all(shapely.polygons(to_quads(crop.objects.boxes))).buffer(2)
        strays += np.sum(~shapely.contains_xy(labelled, cols * 4 + 2.5, rows * 4 + 2.5))
        yellow += len(rows)
    assert yellow > 500
    assert strays < 0.05 * yellow


def scene_of(boxes, name="thing", has_heading=False):
    count = len(boxes)
    quads, names = to_quads(np.array(boxes, float)), np.full(count, name)
    return LabelledScene(None, Labels(quads, names, np.zeros(count), np.full(count, has_heading)))


@given(st.floats(4, 3000), st.floats(1, 6), st.floats(0.02, 10))
def test_the_scale_suits_the_labels(length, slenderness, gsd):
    scene = scene_of([[0, 0, length, length / slenderness, 1]])
    spec = infer_gsd(ModelSpec(FieldLayout((ObjectClass("thing"),))), [scene], [gsd])
    seen = length * gsd / np.clip(gsd, *spec.gsd_range)
    assert min(length, 85) <= seen <= 115
    assert seen >= min(1.3 * length, 19)
    assert spec.max_gsd > 1.4 * gsd


@pytest.mark.parametrize(
    ("angles", "has_heading", "is_round"),
    [([0.02, 0.02 + np.pi / 2], False, True), ([0, 0], True, False), ([0, 0.4], False, False)],
)
def test_rectangles_along_the_axes_teach_upright_boxes(angles, has_heading, is_round):
    scenes = mark_upright([scene_of([[0, 0, 30, 20, a] for a in angles], "ship", has_heading)])
    (kind,) = infer_classes(scenes, DOTA_CLASSES, are_vectors=True)
    assert (kind.is_round, kind.has_front) == (is_round, has_heading)


def test_a_known_class_starts_as_its_base_knew_it():
    base, recipe = load_model(), default_recipe("default", True)
    ship = base.spec.layout.names.index("ship")
    spec = recipe.model_spec((ObjectClass("new"), base.spec.layout.classes[ship]), base.spec)
    tiles = torch.randint(255, (1, 64, 64, 3), generator=torch.Generator().manual_seed(0))
    ours, theirs = init_weights(spec, recipe, base).eval()(tiles)[0], build_net(base)(tiles)[0]
    torch.testing.assert_close(ours[..., 1] * base.spec.sharpening, theirs[..., ship])
    torch.testing.assert_close(ours[..., 2:], theirs[..., 15:26])


def test_an_earlier_report_is_not_replaced_unasked(camp, tmp_path):
    (tmp_path / "m.training.gpkg").write_text("mine")
    arguments = camp[0] / "scene.tif", "--labels", camp[0] / "boats.gpkg"
    assert "--overwrite" in refusal("train", *arguments, "-o", tmp_path / "m.safetensors")


def test_labels_may_be_a_geodataframe(camp, tmp_path):
    from_file, from_frame = (
        Shards(aerofield.train(camp[0] / "scene.tif", tmp_path / name, labels=own, pack_only=True))
        for name, own in (
            ("a.safetensors", camp[0] / "boats.gpkg"),
            ("b.safetensors", western(camp[1], 0.45)),
        )
    )
    assert from_frame.count_positives() > 30
    assert from_frame.fingerprint() == from_file.fingerprint()
