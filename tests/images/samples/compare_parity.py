"""compare_parity.py BACKEND: compares what keras_parity.py wrote to BACKEND.npz with tensorflow.npz."""

import json
import sys
from collections import defaultdict

import numpy as np


def cases(backend):
    found = defaultdict(dict)
    for key, value in np.load(backend + ".npz").items():
        label, _, part = key.rpartition("|")
        found[label][part] = value
    return found


def agree(one, other):
    return one.size == other.size and np.allclose(one.ravel(), other.ravel(), rtol=1e-3, atol=2e-5)


first, second = cases("tensorflow"), cases(sys.argv[1])
outcomes = defaultdict(list)
for label in sorted(first):
    one, other = first[label], second[label]
    if "error" in one or "error" in other:
        outcomes["refused"].append(label)
        continue
    # A layer's first result says whether the backend is known to pad otherwise than TensorFlow.
    pads = other["0"].dtype == bool and one.pop("0") != other.pop("0")
    is_same = all(agree(one[part], other[part]) for part in one.keys() & other.keys())
    same = "same" if one.keys() == other.keys() else "same where it runs"
    outcomes["different" if is_same == pads else "padded" if pads else same].append(label)
print(json.dumps(outcomes))
