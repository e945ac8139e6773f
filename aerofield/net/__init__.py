"""FieldNet and its losses, in Torch."""
