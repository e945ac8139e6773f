"""Detections placed on the map and written out."""
