"""A saved result as one HTML page that needs no network and no GIS."""
