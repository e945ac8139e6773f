"""Benchmark scenes, made from the real 512 px tiles of a DOTA folder and kept between runs."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from aerofield.files import atomic_write

TILE, GSD, CRS, WEST, NORTH = 512, 0.3, "EPSG:32631", 400_000, 5_500_000
JPEG = {
    "tiled": True,
    "blockxsize": TILE,
    "blockysize": TILE,
    "compress": "jpeg",
    "photometric": "ycbcr",
    "jpeg_quality": 90,
}
VRT_BAND = '<VRTRasterBand dataType="Byte" band="{}">{}</VRTRasterBand>'
VRT_SOURCE = (
    '<SimpleSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
    '<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" xSize="{side}" ySize="{rows}"/>'
    '<DstRect xOff="{x}" yOff="{y}" xSize="{side}" ySize="{rows}"/></SimpleSource>'
)


def create(path: Path, width: int, height: int, east: float = 0, **profile):
    transform = Affine(GSD, 0, WEST + east, 0, -GSD, NORTH)
    return rasterio.open(
        path, "w", "GTiff", width, height, 3, CRS, transform, **{"dtype": "uint8"} | profile
    )


class Scenes:
    def __init__(self, dota: Path, folder: Path) -> None:
        self.dota, self.folder = dota, folder
        folder.mkdir(parents=True, exist_ok=True)

    def _tiles(self) -> Iterator[np.ndarray]:
        """Whole tiles, validation scenes first."""
        for path in cycle(
            sorted(self.dota.glob("*/images/*"), key=lambda p: ("val" not in p.parts, p))
        ):
            with rasterio.open(path) as scene:
                for y, x in product(*(range(0, side - TILE + 1, TILE) for side in scene.shape)):
                    if scene.read_masks(1, window=Window(x, y, TILE, TILE)).all():
                        yield scene.read(window=Window(x, y, TILE, TILE))

    def _made(self, name: str, write: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            with atomic_write(path) as draft:
                write(draft)
        return path

    def _sew(self, scene, side: int, tiles: Iterator[np.ndarray], offset: int = 0) -> None:
        for y, x in product(range(offset, offset + side, TILE), repeat=2):
            tile = next(tiles)[:, :side, :side]
            scene.write(tile, window=Window(x, y, *tile.shape[1:]))

    def square(self, side: int) -> Path:
        def write(path: Path) -> None:
            with create(path, side, side, **JPEG) as scene:
                self._sew(scene, side, self._tiles())

        return self._made(f"square-{side}.tif", write)

    def mostly_empty(self, side: int, data_side: int) -> Path:
        """The same data as ``square(data_side)``, inside no-data that is really written out."""

        def write(path: Path) -> None:
            profile = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "compress": "deflate"}
            with create(path, side, side, nodata=0, bigtiff="yes", zlevel=1, **profile) as scene:
                self._sew(scene, data_side, self._tiles(), offset=96 * TILE)

        return self._made(f"empty-{side}-{data_side}.tif", write)

    def repeated(self, side: int, across: int, down: int, rows: int) -> Path:
        """A VRT of the top ``rows`` of a square, repeated. Every copy is decoded anew."""
        name, places = self.square(side).name, list(product(range(across), range(down)))
        copy = partial(VRT_SOURCE.format, name=name, side=side, rows=rows)
        bands = "".join(
            VRT_BAND.format(
                band, "".join(copy(band=band, x=x * side, y=y * rows) for x, y in places)
            )
            for band in (1, 2, 3)
        )
        text = (
            f'<VRTDataset rasterXSize="{side * across}" rasterYSize="{rows * down}">'
            f"<SRS>{CRS}</SRS><GeoTransform>{WEST},{GSD},0,{NORTH},0,{-GSD}</GeoTransform>"
            f"{bands}</VRTDataset>"
        )
        return self._made(
            f"repeated-{side}-{across}-{down}-{rows}.vrt", lambda path: path.write_text(text)
        )

    def adjoining(self, side: int, across: int, down: int) -> Path:
        """A folder of copies of a square, edge to edge."""
        if not (folder := self.folder / f"adjoining-{side}-{across}-{down}").exists():
            folder.mkdir()
            for x, y in product(range(across), range(down)):
                copy = shutil.copy(self.square(side), folder / f"{y}_{x}.tif")
                with rasterio.open(copy, "r+") as scene:
                    west, north = WEST + x * side * GSD, NORTH - y * side * GSD
                    scene.transform = Affine(GSD, 0, west, 0, -GSD, north)
        return folder

    def many(self, count: int, side: int) -> Path:
        """A folder of small scenes that do not touch."""
        if not (folder := self.folder / f"many-{count}-{side}").exists():
            folder.mkdir()
            tiles = cycle(islice(self._tiles(), 1600))
            for number in range(count):
                with create(
                    folder / f"{number:05}.tif", side, side, number * (side + 20) * GSD, **JPEG
                ) as scene:
                    self._sew(scene, side, tiles)
        return folder

    def stored_as(self, side: int, layout: str) -> Path:
        source = self.square(side)

        def copy(**options):
            return lambda path: rasterio.shutil.copy(source, path, **options)

        def sixteen_bit(path: Path) -> None:
            with (
                rasterio.open(source) as bytes_,
                create(
                    path, side, side, dtype="uint16", tiled=True, compress="deflate", zlevel=1
                ) as scene,
            ):
                scene.write(bytes_.read().astype(np.uint16) * 8 + 100)

        def warped(path: Path) -> None:
            with rasterio.open(source) as straight, WarpedVRT(straight, crs="EPSG:4326") as view:
                rasterio.shutil.copy(view, path, driver="GTiff", **JPEG)

        writers = {
            "striped.tif": copy(driver="GTiff", compress="lzw"),
            "picture.png": copy(driver="PNG", zlevel=1),
            "16-bit.tif": sixteen_bit,
            "degrees.tif": warped,
        }
        return self._made(f"{side}-{layout}", writers[layout])
