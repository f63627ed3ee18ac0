"""Turns a lock into an image or a bundle, and cleans up afterwards."""
