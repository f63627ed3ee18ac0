"""The reports of `verify` and `bench`."""
