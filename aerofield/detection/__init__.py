"""Detection in one region: tiles to fields to objects."""
