"""A reader for each kind of project file."""
