"""The paper's fitters, which use the Center Field's shape."""
