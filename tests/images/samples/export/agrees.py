"""agrees.py MODEL.onnx ARRAYS.npz: checks an export with no help from dlstrata's own proof."""

import sys

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
held = np.load(sys.argv[2])
arrays = [held[f"arr_{n}"] for n in range(len(held))]
names = [one.name for one in session.get_inputs()]
for found, expected in zip(session.run(None, dict(zip(names, arrays))), arrays[len(names) :], strict=True):
    assert np.ptp(expected) > 0.01
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)
