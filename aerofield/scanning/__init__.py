"""A whole scan: its plan, execution, checkpoint and outputs."""
