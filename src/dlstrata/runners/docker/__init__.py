"""Runs containers on a Docker engine."""

import dlstrata.engine  # noqa: F401 - It imports the SDK without the slow parts that we never use.
