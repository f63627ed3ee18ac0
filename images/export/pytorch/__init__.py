"""Writes a model as PyTorch code, and proves it. It runs in the image of torch.toml."""
