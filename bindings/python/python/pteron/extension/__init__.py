"""Mirrors `executorch.extension`."""
