"""Code that runs on the stack's Python, 2.7 included. Only this package imports frameworks."""
