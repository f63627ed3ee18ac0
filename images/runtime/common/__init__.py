"""What the controller and the workers share. Runs on Python 2.7 too, and imports no framework."""

# Python 2.7 has no typing module. mypy takes this name as true.
MYPY = False
