"""Takes a model from the code of its project, for a file that holds weights alone."""
