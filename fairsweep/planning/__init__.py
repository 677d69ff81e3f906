"""Turning points into a tree of stages, and saying why a stage is not stored."""
