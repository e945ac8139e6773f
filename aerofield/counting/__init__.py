"""Counts of a saved result: by class, by zone, and corrected by checked plots."""
