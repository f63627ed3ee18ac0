"""Runs a session under Apptainer, through a shell script that a batch job can hold too."""
