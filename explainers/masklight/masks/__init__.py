"""Mask families: compact codes, the graph that renders them, and their weighted sum."""
