"""Trains the convnet for a step, and prints its error against NumPy and how many modules were compiled."""

import glob
import json
import os

import numpy as np
import theano
from dlstrata_runtime.selftest import models, reference

model = models.convnet()
images, labels = np.random.rand(8, 28, 28, 1).astype("float32"), np.eye(8, 10, dtype="float32")
before = model.predict(images)
for _ in range(5):
    model.train_on_batch(images, labels)
after, weights = model.predict(images), models.portable(model.get_weights())
found = {"error": float(abs(after - reference.convnet(images, *weights)).max())}
found["learned"] = bool((after * labels).sum() > (before * labels).sum())
# A module with no key is compiled by every process. Only the one that asks cuDNN's version is such.
entries = map(os.path.dirname, glob.glob(theano.config.compiledir + "/*/key.pkl"))
found["compiled"] = sum(not os.path.islink(path) for entry in entries for path in glob.glob(entry + "/*.so"))
print(json.dumps(found))
