"""The task layer: the only place that prints."""

import atexit
import gc

# Most objects come from imports and live until the task ends, so garbage collection only costs time.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
