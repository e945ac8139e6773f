"""Scenes, the tile grid and the mosaic. Nothing here knows a network, a class or a box."""
