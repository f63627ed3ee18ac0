"""What `invoke export` runs in containers. It is copied into each one, and is in no image."""

MYPY = False  # Python 2.7 has no typing module.
