"""The paper's fitters, which read each object's shape from the Center Field alone.

All regions of a mosaic are fitted at once. "Eq." is an equation of the paper: see docs/method.md.
"""
