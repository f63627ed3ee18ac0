"""The timed workloads. Each checks its result first: a wrong one gets no score."""

from __future__ import absolute_import, division

import time

import numpy as np

from .. import MYPY
from . import checks, digits, reference
from .reference import Wrong

if MYPY:
    from typing import Any, Callable, Dict, List  # noqa: F401

    from .backend import (
        Array,  # noqa: F401
        Backend,  # noqa: F401
        Computation,  # noqa: F401
    )

    Row = Dict[str, Any]

BATCH = 128
_MATRIX = 2048
_LEARNT = 0.75  # one epoch on the baked-in digits gives well over this


class Clock(object):
    """Times steps. The first is timed from the start of the process, and does not count towards the rate."""

    def __init__(self, started, alive):
        # type: (float, Callable[[], None]) -> None
        self._started, self._alive = started, alive
        self._first = 0.0
        self._seconds = []  # type: List[float]

    def step(self, action):
        # type: (Callable[[], Any]) -> Any
        before = time.time()
        result = action()
        if self._first:
            self._seconds.append(time.time() - before)
        else:
            self._first = time.time() - self._started
        self._alive()
        return result

    def score(self, samples_per_step):
        # type: (int) -> Row
        low, median, high = np.percentile(samples_per_step / np.array(self._seconds), [25, 50, 75])
        return {
            "first_step_s": round(self._first, 2),
            "samples_per_s": round(float(median), 1),
            "spread": round(float((high - low) / 2 / median), 4),
        }


def exp(backend, clock, options):
    # type: (Backend, Clock, Row) -> Row
    """1,000 calls; a sample is one call."""
    values = checks.exp_input()
    computation = backend.ops.exp(values)
    result = clock.step(computation.run)
    for _ in range(20):
        result = clock.step(lambda: [computation.run() for _ in range(50)][-1])
    reference.compare([np.asarray(result[0])], [np.exp(values.astype("float64"))], backend.tolerance)
    return dict(clock.score(50), evidence=backend.prove(computation))


def matmul(backend, clock, options):
    # type: (Backend, Clock, Row) -> Row
    """A sample is one row of the product."""
    left, right = np.random.RandomState(3).uniform(-1, 1, (2, _MATRIX, _MATRIX)).astype("float32")
    computation = backend.ops.matmul(left, right)
    for _ in range(9):
        (product,) = clock.step(computation.run)
    rows = slice(None, None, 67)
    expected = np.einsum("ij,jk", *reference.wide([left[rows], right]))
    reference.compare([np.asarray(product)[rows]], [expected], backend.tolerance)
    return dict(clock.score(_MATRIX), evidence=backend.prove(computation))


def mnist(backend, clock, options):
    # type: (Backend, Clock, Row) -> Row
    np.random.seed(0)  # Keras draws its seeds from here
    (images, labels), (held_out, answers) = digits.load(options.get("data"))
    targets = np.eye(10, dtype="float32")[labels]
    if backend.name == "pytorch":
        model = backend.ops.Convnet()
    else:
        from . import models

        model = models.convnet()
    for _ in range(options["epochs"]):
        order = np.random.permutation(len(images))
        for batch in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
            clock.step(lambda: model.train_on_batch(images[batch], targets[batch]))  # noqa: B023 - called at once
    if backend.name == "pytorch":
        batches = np.array_split(held_out, len(held_out) // BATCH + 1)
        guesses = np.concatenate([model.prediction(batch).run()[0] for batch in batches])
        weights, computation = model.weights(), model.prediction(held_out[:16])
    else:
        guesses = model.predict(held_out, batch_size=BATCH, verbose=0)
        weights, computation = (
            models.portable(model.get_weights()),
            backend.ops.of_keras(model, held_out[:16]),
        )
    accuracy = float((guesses.argmax(axis=1) == answers).mean())
    expected = reference.convnet(*reference.wide([held_out[:16]] + weights))
    reference.compare([guesses[:16]], [expected], backend.tolerance)
    if not accuracy >= _LEARNT:
        raise Wrong("it did not learn: %.1f%% of held-out digits are right" % (100 * accuracy))
    evidence = backend.prove(computation)
    return dict(clock.score(BATCH), accuracy=round(accuracy, 4), evidence=evidence)


def glm(backend, clock, options):
    # type: (Backend, Clock, Row) -> Row
    """A sample is one draw, tuning included. The first step is a whole run."""
    from . import bayes

    regression = bayes.Regression(backend)
    for _ in range(4):
        evidence = clock.step(regression.sample)
    return dict(clock.score(bayes.CHAINS * (bayes.DRAWS + bayes.TUNING)), evidence=evidence)
