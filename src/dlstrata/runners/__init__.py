"""Runs containers. interface.py says what a runtime must do, and each runtime has a package here."""
