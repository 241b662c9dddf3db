"""A SAR chip simulator and a classifier trained on it, so that Masklight can be tried with no data."""
