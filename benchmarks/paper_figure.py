"""The picture in docs/method.md: ``python benchmarks/paper_figure.py OUT.jpg``."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from matplotlib.figure import Figure
from rasterio.plot import plotting_extent

import aerofield
from aerofield.demo.scene import NORTH, WEST, write_scene

VIEW = {"xlim": (WEST + 12, WEST + 137), "ylim": (NORTH - 165, NORTH - 15)}
TITLES = ("A drawn scene", "Center Field, highest class", "Direction Field", "What RFA fits")


def main(output: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_scene(scene := Path(folder, "scene.tif"))
        found = aerofield.scan(scene, fields=(mosaic := Path(folder, "fields.tif")))
        with rasterio.open(scene) as pixels, rasterio.open(mosaic) as fields:
            rgb, extent = pixels.read().transpose(1, 2, 0), plotting_extent(pixels)
            *centres, east, north = fields.read()
    figure = Figure((13, 4.2), layout="constrained")
    panels, heights = figure.subplots(1, 4), np.max(centres, axis=0)
    bearings = np.ma.masked_where(heights < 0.15, np.degrees(np.arctan2(east, north)) % 360)
    panels[0].imshow(rgb, extent=extent)
    panels[1].imshow(heights, "inferno", vmin=0, vmax=1, extent=extent)
    shown = panels[2].imshow(bearings, "hsv", vmin=0, vmax=360, extent=extent)
    figure.colorbar(shown, ticks=range(0, 361, 90), format="%d°", shrink=0.7)
    panels[3].imshow(rgb, extent=extent)
    for ring in found.exterior:
        corners = np.array(ring.coords)
        front = np.array([corners[:4].mean(axis=0), corners[:2].mean(axis=0)])
        for line in (corners, front):
            panels[3].plot(*line.T, color="yellow", linewidth=0.8)
    for panel, title in zip(panels, TITLES, strict=True):
        panel.set(title=title, xticks=[], yticks=[], facecolor="black", **VIEW)
    figure.savefig(output, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1])
