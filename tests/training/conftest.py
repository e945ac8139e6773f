import cv2
import numpy as np
import pytest

import aerofield
from aerofield.boxes import to_quads
from aerofield.training.recipe import LoupeRecipe
from tests.helpers import write_raster
from tests.training.ships import TORCH, quick


@pytest.fixture(scope="package")
def data(tmp_path_factory):
    """White ships with red bows, on a dark sea."""
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for split in ("train", "val"):
        middles = np.indices((8, 8)).reshape(2, -1).T * 50 + 30 + rng.uniform(-8, 8, (64, 2))
        quads = to_quads(
            np.column_stack([middles, np.tile([28, 12], (64, 1)), rng.uniform(0, 7, 64)])
        )
        bows = np.concatenate([quads[:, :2], 0.7 * quads[:, 1::-1] + 0.3 * quads[:, 2:]], axis=1)
        image = rng.integers(20, 60, (416, 416, 3), np.uint8)
        for shapes, colour in ((quads, (240, 240, 240)), (bows, (170, 20, 20))):
            cv2.fillPoly(
                image, list(((shapes - 0.5) * 16).astype(np.int32, order="C")), colour, shift=4
            )
        write_raster(folder / split / "images" / "a.tif", image.transpose(2, 0, 1), crs=None)
        (folder / split / "labelTxt").mkdir()
        np.savetxt(
            folder / split / "labelTxt" / "a.txt", quads.reshape(-1, 8), "%.1f " * 8 + "ship 0"
        )
    return folder


@pytest.fixture(scope="package")
def shards(data, tmp_path_factory):
    return aerofield.train(
        data, tmp_path_factory.mktemp("packed") / "m.safetensors", pack_only=True
    )


@pytest.fixture(scope="package")
def hasty(data, tmp_path_factory):
    """A briefly trained model with a loupe."""
    recipe = quick(150, loupe=LoupeRecipe(steps=150, batch_size=16))
    path = tmp_path_factory.mktemp("hasty") / "m.safetensors"
    return aerofield.train(data, path, recipe=recipe, device=TORCH)
