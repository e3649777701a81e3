"""Mirrors `executorch.extension.pybindings`."""
