"""NVIDIA's cards, and which of them each stack serves."""
