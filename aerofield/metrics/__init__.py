"""Detections scored against labels."""
