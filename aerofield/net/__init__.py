"""FieldNet, its losses, its model file and the runtimes that execute it."""
