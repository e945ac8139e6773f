"""The paper's Tables 1, 2, 6 and 9 at a small budget: ``python benchmarks/paper.py DOTA WORK``.

Every row trains for the same steps on one core, from the default model's encoder. Linux only.
The results are in paper.md.
"""

import argparse
import multiprocessing
import os
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch
from paper_costs import network_cost
from tables import row

import aerofield
from aerofield.classes import DOTA_CLASSES
from aerofield.datasets.images import image_shape
from aerofield.datasets.read import read_dataset
from aerofield.models.modelfile import load_model
from aerofield.net.fieldnet import build_net
from aerofield.tiling.grid import TileGrid
from aerofield.training.recipe import Fields, Recipe, read_recipe

RECIPES = Path(__file__).parent.parent / "recipes"
PAPER = replace(read_recipe(RECIPES / "paper.toml"), base="default", only_encoder=True)
STARRED = [kind.name for kind in DOTA_CLASSES if kind.has_front]
U_NET = "U-Field-Net"
NETWORKS = {
    U_NET: PAPER,
    "FCN-Field": replace(PAPER, net=replace(PAPER.net, decoder="fcn")),
    "U-Field-Net-1C": replace(
        PAPER, fields=replace(PAPER.fields, softmax=True, direction_per_class=False)
    ),
    "U-Field-Net, no batch norm": replace(PAPER, net=replace(PAPER.net, batch_norm=False)),
    "aerofield's own": replace(
        PAPER,
        net=Recipe().net,
        fields=Fields(),
        centre_weight=Recipe.centre_weight,
        direction_weight=Recipe.direction_weight,
    ),
}
DIRECTIONS = {
    (weight, for_all): replace(
        PAPER,
        direction_weight=weight,
        fields=replace(PAPER.fields, every_class_has_a_front=for_all),
    )
    for weight in (2, 10, 20)
    for for_all in (False, True)
}
FITTERS = (
    "ellipse,ransac,resize,restraint",
    "ellipse,resize,restraint",
    "ellipse,ransac,restraint",
    "ellipse,ransac,resize",
    "min-area,resize,restraint",
)


def take_a_core(cores) -> None:
    os.sched_setaffinity(0, [cores.get()])
    torch.set_num_threads(1)


def train(data: Path, model: Path, recipe: Recipe) -> None:
    if not model.exists():
        aerofield.train(data, model, recipe=recipe, device="cpu")


def learn_photos(data: Path, work: Path, steps: int) -> None:
    model = work / f"{steps}-{data.name}.safetensors"
    train(data, model, replace(read_recipe(RECIPES / "photos.toml"), steps=steps))
    scores = aerofield.evaluate(data, model, device="torch-cpu")
    row(data.name, scores["metric"], scores["map50"], scores.get("map"))


def on_a_core_each(work, jobs) -> None:
    context, cores = multiprocessing.get_context("spawn"), os.sched_getaffinity(0)
    free = context.Queue()
    for core in cores:
        free.put(core)
    with context.Pool(len(cores), take_a_core, [free]) as pool:
        pool.starmap(work, jobs, chunksize=1)
        pool.close()
        pool.join()


def train_all(dota: Path, work: Path, steps: int) -> dict[object, Path]:
    shards = aerofield.train(dota, work / "data.safetensors", pack_only=True)
    rows = {key: replace(recipe, steps=steps) for key, recipe in (NETWORKS | DIRECTIONS).items()}
    recipes = list(rows.values())
    models = {key: work / f"{steps}-{recipes.index(r)}.safetensors" for key, r in rows.items()}
    jobs = {model: (shards, model, rows[key]) for key, model in models.items()}
    on_a_core_each(train, jobs.values())
    return models


def headings(scores: dict, names: list[str]) -> tuple[float, float, int]:
    """The mean error, the share within 10 degrees, and the hits that they are taken over."""
    own = [c for name, c in scores["classes"].items() if name in names and c["heading_mean_deg"]]
    hits = [round(c["recall"] * c["labels"] / 100) for c in own]
    means = (
        sum(c[key] * n for c, n in zip(own, hits, strict=True)) / max(sum(hits), 1)
        for key in ("heading_mean_deg", "heading_within_10")
    )
    return *means, sum(hits)


def report(dota: Path, models: dict[object, Path]) -> None:
    @cache
    def scores(model: Path, rfa: str | None = None) -> dict:
        return aerofield.evaluate(dota, model, device="torch-cpu", rfa=rfa)

    row("Table 1", "mAP50", "Hit precision")
    for name in NETWORKS:
        row(name, scores(models[name])["map50"], scores(models[name])["hit_precision"])
    row("Table 2", "mAP50", "Hit precision")
    for rfa in FITTERS:
        own = scores(models[U_NET], f"{rfa},best-class")
        row(rfa, own["map50"], own["hit_precision"])
    row("Table 6", "Direction for", "mAP50", "Mean error", "Within 10 degrees", "Hits")
    for weight, for_all in DIRECTIONS:
        own = scores(models[weight, for_all])
        names = list(own["classes"]) if for_all else STARRED
        row(weight, "all" if for_all else "starred", own["map50"], *headings(own, names))
    own = scores(models["aerofield's own"])
    row("aerofield's own", "starred", own["map50"], *headings(own, STARRED))

    row("Table 9", "mAP50", "ms a tile", "MB", "Million parameters", "GFLOP")
    model, scenes = load_model(models[U_NET]), read_dataset(dota, "val")
    for side in (224, 448, 576):
        options = {"model": models[U_NET], "tile": side, "precision": "fp32"}
        aerofield.scan(scenes[0].image, **options)  # fills the model cache
        started = time.perf_counter()
        accuracy = aerofield.evaluate(dota, **options)["map50"]
        grids = [TileGrid(image_shape(scene.image), side) for scene in scenes]
        each = (time.perf_counter() - started) / sum(g.count(0) * g.count(1) for g in grids)
        parameters, flops = network_cost(build_net(model), side)
        row(side, accuracy, 1e3 * each, len(model.content) / 1e6, parameters / 1e6, flops / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dota", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=700)
    parser.add_argument("--photos", type=Path, nargs="*", default=[], help="VOC or COCO folders")
    arguments = parser.parse_args()
    arguments.work.mkdir(exist_ok=True)
    report(arguments.dota, train_all(arguments.dota, arguments.work, arguments.steps))
    on_a_core_each(learn_photos, [(p, arguments.work, arguments.steps) for p in arguments.photos])


if __name__ == "__main__":
    main()
