"""Reads a user's project, and decides what it needs. None of the project is ever executed."""
