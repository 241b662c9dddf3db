"""Measurements. Run each as `python -m benchmarks.NAME` from the repository root."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before anything here imports onnxruntime
