"""Measurements of speed and coverage, each run with `python -m benchmarks.NAME`."""
