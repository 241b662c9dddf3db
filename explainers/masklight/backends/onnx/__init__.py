"""ONNX files: reading, inspecting, cutting and running their graphs."""
