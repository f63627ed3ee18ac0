"""The outside world: the engine, the package indexes and the download store."""
