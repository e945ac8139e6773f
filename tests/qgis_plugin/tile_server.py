"""A loopback server that offers one scene as XYZ, WMTS and WMS, in Web Mercator."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.warp import Resampling, reproject, transform_bounds

HALF_WORLD = 20037508.342789244
TILE = 256
OGC_PIXEL = 0.00028
"""Metres of screen a pixel, by which WMTS turns pixel sizes into scales."""
SEA = (20, 40, 60)

WMS = """<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms"
 xmlns:xlink="http://www.w3.org/1999/xlink"><Service><Name>WMS</Name><Title>t</Title></Service>
<Capability><Request><GetMap><Format>image/png</Format><DCPType><HTTP><Get>
<OnlineResource xlink:href="{url}/wms?"/></Get></HTTP></DCPType></GetMap></Request>
<Layer><Name>scene</Name><Title>t</Title><CRS>EPSG:3857</CRS><CRS>CRS:84</CRS>
<BoundingBox CRS="EPSG:3857" minx="{0}" miny="{1}" maxx="{2}" maxy="{3}"/>
<BoundingBox CRS="CRS:84" minx="{4}" miny="{5}" maxx="{6}" maxy="{7}"/>
</Layer></Capability></WMS_Capabilities>"""
WMTS = """<Capabilities version="1.0.0" xmlns="http://www.opengis.net/wmts/1.0"
 xmlns:ows="http://www.opengis.net/ows/1.1"><Contents><Layer><ows:Identifier>scene</ows:Identifier>
<ows:WGS84BoundingBox><ows:LowerCorner>{4} {5}</ows:LowerCorner>
<ows:UpperCorner>{6} {7}</ows:UpperCorner></ows:WGS84BoundingBox>
<Style isDefault="true"><ows:Identifier>default</ows:Identifier></Style><Format>image/png</Format>
<TileMatrixSetLink><TileMatrixSet>web</TileMatrixSet></TileMatrixSetLink>
<ResourceURL format="image/png" resourceType="tile"
 template="{url}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"/></Layer>
<TileMatrixSet><ows:Identifier>web</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>
{matrices}</TileMatrixSet></Contents></Capabilities>"""
MATRIX = """<TileMatrix><ows:Identifier>{zoom}</ows:Identifier>
<ScaleDenominator>{scale}</ScaleDenominator><TopLeftCorner>-{half} {half}</TopLeftCorner>
<TileWidth>256</TileWidth><TileHeight>256</TileHeight>
<MatrixWidth>{count}</MatrixWidth><MatrixHeight>{count}</MatrixHeight></TileMatrix>"""


def tile_bounds(zoom, column, row):
    side = 2 * HALF_WORLD / 2**zoom
    left, top = column * side - HALF_WORLD, HALF_WORLD - row * side
    return left, top - side, left + side, top


class TileServer(ThreadingHTTPServer):
    """``fault(bounds)`` may return a status, a body, or "hang" in place of an image."""

    def __init__(self, scene, fault):
        super().__init__(("127.0.0.1", 0), Handler)
        with rasterio.open(scene) as dataset:
            self.pixels, self.transform, self.crs = dataset.read(), dataset.transform, dataset.crs
            self.bounds = transform_bounds(self.crs, "EPSG:3857", *dataset.bounds)
            self.degrees = transform_bounds(self.crs, "EPSG:4326", *dataset.bounds)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault, self.tiles, self.closing = fault, [], threading.Event()

    def layer(self, service, max_zoom=21, crs="EPSG:3857", **more):
        """The layer, as a test gives it to QGIS."""
        common = f"crs={crs}&format=image/png&layers=scene"
        source = {
            "xyz": f"type=xyz&zmax={max_zoom}&url={self.url}/{quote('{z}/{x}/{y}')}.png",
            "wms": f"{common}&styles=&url={self.url}/wms",
            "wmts": f"{common}&styles=default&tileMatrixSet=web"
            f"&url={self.url}/WMTSCapabilities.xml",
        }[service]
        return {"raster": source, "provider": "wms", **more}

    def capabilities(self, template):
        matrices = "".join(
            MATRIX.format(
                zoom=zoom, count=2**zoom, half=HALF_WORLD,
                scale=2 * HALF_WORLD / 2**zoom / TILE / OGC_PIXEL,
            )
            for zoom in range(14, 21)
        )  # fmt: skip
        text = template.format(*self.bounds, *self.degrees, url=self.url, matrices=matrices)
        return text.encode()

    def png(self, bounds, crs, width, height):
        left, bottom, right, top = bounds
        transform = Affine((right - left) / width, 0, left, 0, (bottom - top) / height, top)
        rgb = np.empty((3, height, width), np.uint8)
        rgb[:] = np.reshape(SEA, (3, 1, 1)) + np.arange(width) % 2
        reproject(
            self.pixels, rgb, src_transform=self.transform, src_crs=self.crs, dst_crs=crs,
            dst_transform=transform, resampling=Resampling.cubic,
            init_dest_nodata=False,
        )  # fmt: skip
        return cv2.imencode(".png", rgb[::-1].transpose(1, 2, 0))[1].tobytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        query = {key.upper(): value for key, value in parse_qsl(address.query)}
        if address.path.endswith(".png"):
            server.tiles.append(tile := tuple(map(int, address.path[1:-4].split("/"))))
            self.send_image(tile_bounds(*tile), "EPSG:3857", TILE, TILE)
        elif query.get("REQUEST") == "GetMap":
            bounds = tuple(map(float, query["BBOX"].split(",")))
            crs = query["CRS"].replace("CRS:84", "EPSG:4326")
            self.send_image(bounds, crs, int(query["WIDTH"]), int(query["HEIGHT"]))
        else:
            self.send(200, "text/xml", server.capabilities(WMTS if "WMTS" in self.path else WMS))

    def send_image(self, bounds, crs, width, height):
        fault = self.server.fault(bounds)
        if fault == "hang":
            self.server.closing.wait()
        elif isinstance(fault, int):
            self.send(fault, "text/plain", b"no tile")
        else:
            self.send(200, "image/png", fault or self.server.png(bounds, crs, width, height))

    def send(self, status, kind, body):
        with suppress(ConnectionError):  # QGIS hangs up when it is cancelled
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(scene, fault=lambda bounds: None):
    """Each server has a port of its own, so that QGIS's cache holds none of its tiles."""
    with TileServer(scene, fault) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
