"""The CPU and the GPUs, as onnxruntime runs graphs on them."""
