"""Coordinate reference systems, georeferences and vector files."""
