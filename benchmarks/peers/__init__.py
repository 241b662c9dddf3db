"""Other explainers beside ours, on the same models and images. It runs in an environment of its own."""
