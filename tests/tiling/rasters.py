"""Reading whole rasters as a scan would, and writing the files that go with them."""

from aerofield.tiling.canvas import plan_canvas
from aerofield.tiling.grid import PixelBounds
from aerofield.tiling.raster.source import ReadOptions, describe
from aerofield.tiling.reader import Reader

AS_IT_IS = ReadOptions(stretch=(0, 255))


def open_canvas(path, options=AS_IT_IS):
    return plan_canvas([describe(str(path), options)], (0.2, 0.5))


def read_canvas(canvas):
    return Reader().read(canvas, PixelBounds.of(canvas.shape)).transpose(2, 0, 1)


def read_all(path, options=AS_IT_IS):
    return read_canvas(open_canvas(path, options))


def footprint(path, options=AS_IT_IS):
    canvas = open_canvas(path, options)
    (shape,) = Reader().footprints(canvas, PixelBounds.of(canvas.shape)).values()
    return shape


def write_world_file(path, grid):
    numbers = grid.a, 0, 0, grid.e, grid.c + grid.a / 2, grid.f + grid.e / 2
    path.write_text("".join(f"{number}\r\n" for number in numbers))


def write_vrt(path, source, side=64):
    path.write_text(
        f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">'
        '<VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f'<SourceFilename relativeToVRT="1">{source}</SourceFilename>'
        "</SimpleSource></VRTRasterBand></VRTDataset>"
    )
    return path
