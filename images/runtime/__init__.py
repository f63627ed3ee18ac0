"""The package inside the image. It never imports the host package, and learns about it from the manifest."""

# Python 2.7 has no typing module. mypy takes this name as true.
MYPY = False
