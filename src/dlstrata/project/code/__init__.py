"""Follows a command through the project's scripts to the code that it can reach."""
