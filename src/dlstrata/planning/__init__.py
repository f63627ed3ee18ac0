"""Decides what a project needs: its stack, versions, packages and container."""
