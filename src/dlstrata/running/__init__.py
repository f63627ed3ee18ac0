"""Carries out a plan: locks it, builds its image, runs the command, and keeps what that wrote."""
