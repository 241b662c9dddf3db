"""The model contract: what a graph takes and returns, from the graph itself and the `.toml` beside it."""
