"""Models behind an endpoint of the Open Inference Protocol."""
