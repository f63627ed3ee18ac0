"""The checks and benchmarks, with their NumPy references. They run on the stack's own Python."""
