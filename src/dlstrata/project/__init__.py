"""Reads what a project's files say, without running any of them."""
