"""Apptainer as a program, and its image files. Running a container with it is the job of `runners`."""
