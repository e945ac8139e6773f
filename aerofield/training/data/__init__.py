"""Training data: from labelled scenes to shards to batches."""
