"""Converting QGIS layers to files that the command reads, and its outputs to layers."""
