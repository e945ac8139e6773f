"""Evaluation: a model's detections scored against labelled scenes."""
