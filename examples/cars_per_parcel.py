"""Count the cars on each parcel. A parcel that was not wholly scanned gets null, not zero.

python examples/cars_per_parcel.py DETECTIONS.gpkg PARCELS OUT.gpkg
"""

import sys

import geopandas


def main(scan: str, parcel_file: str, output: str) -> None:
    cars = geopandas.read_file(scan, layer="detections", where="label = 'small-vehicle'")
    coverage = geopandas.read_file(scan, layer="coverage", where="status = 'scanned'")
    parcels = geopandas.read_file(parcel_file)
    outlines = parcels.geometry.to_crs(cars.crs)

    centres = geopandas.GeoSeries.from_xy(cars.lon, cars.lat, crs=4326).to_crs(cars.crs)
    holders, _ = centres.sindex.query(outlines, predicate="contains")
    counts = parcels.index[holders].value_counts().reindex(parcels.index, fill_value=0)
    is_scanned = outlines.covered_by(coverage.union_all())
    parcels["cars"] = counts.astype("Int64").where(is_scanned)
    parcels.to_file(output, layer="cars_per_parcel")


if __name__ == "__main__":
    main(*sys.argv[1:])
