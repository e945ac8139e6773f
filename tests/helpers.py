"""Making small rasters, running the command, and comparing two sets of detections."""

import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from click.testing import CliRunner
from geopandas.testing import assert_geodataframe_equal
from rasterio.rpc import RPC

from aerofield.cli.main import main
from aerofield.demo.scene import CRS, GSD, NORTH, WEST
from aerofield.metrics.matching import best_overlaps

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "aerofield"]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data is absent")


def utm(col=0, row=0, gsd=GSD):
    """The transform of a window of the drawn scene."""
    return Affine(gsd, 0, WEST + col * GSD, 0, -gsd, NORTH - row * GSD)


def write_raster(path, bands, transform=None, crs=CRS, driver="GTiff", edit=None, **profile):
    count, height, width = bands.shape
    transform = transform or (utm() if crs else None)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform, bands.dtype, **profile
    ) as dataset:
        dataset.write(bands)
        if edit:
            edit(dataset)
    return path


def linear_rpcs(middle, half_pixels, half_degrees, shear=0):
    """A camera over 7 E, 45 N whose columns shift with height. Pairs are (rows, columns)."""
    one, higher_terms = [1] + [0] * 19, [0] * 16
    return RPC(
        height_off=500,
        height_scale=100,
        lat_off=45,
        lat_scale=half_degrees[0],
        long_off=7,
        long_scale=half_degrees[1],
        line_off=middle[0],
        line_scale=half_pixels[0],
        line_num_coeff=[0, 0, -1, 0, *higher_terms],
        line_den_coeff=one,
        samp_off=middle[1],
        samp_scale=half_pixels[1],
        samp_num_coeff=[0, 1, shear, 0.1, *higher_terms],
        samp_den_coeff=one,
    )


def noise(height, width, count=3, seed=0):
    return np.random.default_rng(seed).integers(1, 255, (count, height, width), np.uint8)


def run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)


def refusal(*arguments):
    """The one line that a refused command prints."""
    result = run(*arguments)
    assert result.exit_code != 0
    (line,) = [line for line in result.output.splitlines() if line.strip() and "Mpx" not in line]
    return line


def quads_of(frame):
    return frame.get_coordinates().to_numpy().reshape(-1, 5, 2)[:, :4]


def confident(frame):
    return frame[frame.score >= frame.score.median()]


def matches(these, those, iou):
    """Those of these that have a match among those, and their matches."""
    those = those.to_crs(these.crs) if these.crs else those
    origin = quads_of(these)[0, 0]
    best = best_overlaps(
        quads_of(these) - origin, these.label.to_numpy(str),
        quads_of(those) - origin, those.label.to_numpy(str),
    )  # fmt: skip
    return these[best.ious > iou], those.iloc[best.labels[best.ious > iou]]


def share_kept(these, those, iou=0.5):
    return len(matches(these, those, iou)[0]) / len(these)


def turn_between(one, other, period=360):
    return np.abs((np.asarray(one) - np.asarray(other) + period / 2) % period - period / 2)


def assert_same(one, other, but=()):
    assert len(one) > 0
    assert_geodataframe_equal(one.drop(columns=list(but)), other.drop(columns=list(but)))
