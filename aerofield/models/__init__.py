"""The model file, its spec and the shipped models. Torch-free."""
