"""A scene's pixels as patches, each a GeoTIFF in its own place."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from aerofield.geo.georeference import Georeference
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.gdal import allow_no_georeference
from aerofield.tiling.raster.imagery import Imagery, Mask
from aerofield.tiling.raster.source import STRETCH_TAG, Source
from aerofield.tiling.raster.sparse import occupied_blocks
from aerofield.tiling.raster.stretch import Stretch


class PixelCutter:
    """Cuts one scene into 8-bit RGB GeoTIFFs. Many threads may share it."""

    def __init__(self, source: Source) -> None:
        self._source, self._imagery = source, Imagery(source)
        self._crs = source.georeference.crs and CRS.from_user_input(source.georeference.crs)
        occupied = occupied_blocks(source)
        self._occupied = None if occupied is None else shapely.STRtree(shapely.box(*occupied.T))
        self._levels = "0,255"
        if source.dtype == "uint8" and not source.stretch:  # these keep their values
            fitted = self._imagery.stretch
            self._levels = f"{fitted.lows[0]:g},{fitted.highs[0]:g}"
            self._imagery.stretch = Stretch.even(0, 255, len(fitted.lows))

    def cut(self, patches: list[PixelBounds]) -> Iterator[tuple[PixelBounds, bytes]]:
        """Yield the bounds and the file of each of these neighbouring patches that has data."""
        extent = PixelBounds.of(self._source.shape)
        sheet = PixelBounds(*patches[0][:2], *patches[-1][2:]).clipped(extent)
        if self._occupied is not None and not len(self._occupied.query(shapely.box(*sheet))):
            return
        rgb, valid = self._imagery.read(sheet)
        for patch in patches:
            inside = patch.clipped(extent)
            colours, mask = rgb[inside.within(sheet)].transpose(2, 0, 1), None
            if valid is not None or inside != patch:
                mask = np.zeros(patch.shape, bool)
                mask[inside.within(patch)] = True if valid is None else valid[inside.within(sheet)]
                if not mask.any():
                    continue
                padded = np.zeros((3, *patch.shape), np.uint8)
                padded[:, *inside.within(patch)] = colours
                colours, mask = padded * mask, None if mask.all() else mask
            yield patch, self._encode(colours, mask, patch)

    def _encode(self, colours: NDArray[np.uint8], mask: Mask | None, patch: PixelBounds) -> bytes:
        """Make the file in memory, because GDAL does not report a disk that fills as it closes."""
        height, width = patch.shape
        profile = {"width": width, "height": height, "count": 3, "dtype": "uint8"}
        place = _placement(self._source.georeference, patch)
        with (
            allow_no_georeference(),
            rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
            rasterio.MemoryFile() as file,
        ):
            with file.open(driver="GTiff", crs=self._crs, **profile, **place) as dataset:
                dataset.update_tags(**{STRETCH_TAG: self._levels})
                dataset.write(colours)
                if mask is not None:
                    dataset.write_mask(mask)
            return bytes(file.getbuffer())


def _placement(place: Georeference, patch: PixelBounds) -> dict[str, Any]:
    """Return rasterio's keywords for a scene's georeference, moved to a patch's corner."""
    left, top = patch[:2]
    if place.gcps:
        return {"gcps": [GroundControlPoint(r - top, c - left, x, y) for r, c, x, y in place.gcps]}
    if place.rpcs:
        rpcs = RPC.from_gdal(dict(place.rpcs))
        rpcs.line_off -= top
        rpcs.samp_off -= left
        return {"rpcs": rpcs}
    if place == Georeference():
        return {}
    a, b, _, d, e, _ = place.transform[:6]
    x, y = place.to_map(np.array([left, top], float)).tolist()
    return {"transform": Affine(a, b, x, d, e, y)}
