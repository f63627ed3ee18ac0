"""Checks a machine, and explains error logs."""
