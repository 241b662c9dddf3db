"""Checks against PyTorch's explainers, which run in an environment of their own."""
