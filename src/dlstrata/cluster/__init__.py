"""Hands a run to Slurm."""
