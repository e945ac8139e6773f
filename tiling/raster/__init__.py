"""Reading rasters as 8-bit RGB."""
