"""Takes a result out of dlstrata: a model for other runtimes, or a project's environment."""
