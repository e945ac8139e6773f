"""Matching predictions to ground truth, and the scores that follow: AP, precision, recall, F1."""
