"""Detectors on any backend: their layouts of outputs, and how one is recognised and settled at load."""
