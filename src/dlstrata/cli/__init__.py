"""The task layer: the only place that prints."""

import atexit
import gc

# A task's objects mostly come from imports and live to its end, so the collector need not go over them.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
