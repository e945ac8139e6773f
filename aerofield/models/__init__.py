"""Model files, their spec, and the shipped models. Nothing here imports Torch."""
