"""Resolves a stack into its lock."""
