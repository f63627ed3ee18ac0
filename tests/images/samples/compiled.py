"""Trains the convnet for a step, and prints the modules that Theano had to compile for it."""

import glob
import json
import os

import numpy as np
import theano
from dlstrata_runtime.selftest import models

models.convnet().train_on_batch(np.zeros((8, 28, 28, 1), "float32"), np.eye(8, 10, dtype="float32"))
modules = glob.glob(theano.config.compiledir + "/*/*.so")
own = [path for path in modules if not os.path.islink(path)]
print(json.dumps({"folder": theano.config.compiledir, "shipped": len(modules) - len(own), "compiled": own}))
