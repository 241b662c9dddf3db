"""Auditing a model over a data set."""
