"""Runs TensorFlow 1.15's Sessions on TensorFlow 2's C library. docs/bridge.md describes the design."""
