"""Masks as compact codes, the fills behind them, and the rendering of both into images."""
