"""uncorrected.py SCRIPT ARGUMENT...: runs a script with Keras as it was published."""

import runpy
import sys

from dlstrata_runtime.hooks import on_keras

on_keras._correct = lambda *_: None
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
