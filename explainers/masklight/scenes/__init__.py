"""Whole scenes: detections from a file or a detector, a map for each, and outputs for a GIS."""
