"""Decoding a raster's bands, and telling which of its pixels hold data."""
