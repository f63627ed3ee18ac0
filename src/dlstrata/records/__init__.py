"""The record that each run leaves: what ran, on what, and how it ended."""
