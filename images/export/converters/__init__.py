"""Identifies a model file, converts it, and proves the result. It runs in the image of onnx.toml."""
