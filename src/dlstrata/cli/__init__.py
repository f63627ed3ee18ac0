"""The task layer: the only place that prints."""
