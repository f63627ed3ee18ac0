"""Feeds damaged input to every parser. `scripts/fuzz` runs it for long, and the unit tests briefly."""
