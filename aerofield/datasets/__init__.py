"""Labelled imagery on disk."""
