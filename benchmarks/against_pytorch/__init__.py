"""Trains the same models in each GPU mode and in this machine's PyTorch, in turns. See docs/gpu-kit.md."""
