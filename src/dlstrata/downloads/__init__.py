"""Fetches and unpacks packages, from the user's mirrors or from git."""
