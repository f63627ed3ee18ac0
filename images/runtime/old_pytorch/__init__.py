"""Gives code the behaviour of the PyTorch release that it was written for, on a later release.

It needs nothing of the image, so it also runs on a machine's own PyTorch.
"""
