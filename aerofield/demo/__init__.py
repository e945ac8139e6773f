"""A drawn scene, and a scan of it."""
