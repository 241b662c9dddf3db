"""Scores for saliency maps."""
