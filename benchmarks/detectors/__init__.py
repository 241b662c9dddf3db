"""Detectors, beside xaitk-saliency and a plain decoding. They run in the cross-checks' environment."""
