"""random_graphs.py FIRST END: runs a random graph for each seed, and prints the seeds where NumPy disagrees.

The graphs slice, turn, broadcast and overwrite arrays, whose small whole numbers leave nothing to round.
"""

import json
import random
import sys

import numpy as np
import theano
import theano.tensor as T

SIZE = 18  # A matrix spans two blocks.


def some_slice(length):
    step = random.choice([step for step in (1, 1, 1, -1, 2, -2) if length * abs(step) <= SIZE])
    start = random.randint(0, SIZE - 1 - (length - 1) * abs(step))
    if step > 0:
        return slice(random.choice([start, start - SIZE]), start + length * step, step)
    return slice(start + (length - 1) * -step, start - 1 if start else None, step)


def one_step(pairs):
    """Return a new matrix, as a Theano variable and as an array."""
    (x, a), (y, b) = random.choice(pairs[-3:]), random.choice(pairs)
    kind = random.randrange(9)
    if kind == 0:
        return x.T, a.T
    if kind == 1:
        return x[::-1], a[::-1]
    if kind == 2:
        return T.maximum(x, y) - 1, np.maximum(a, b) - 1
    if kind == 3:
        row = random.randrange(-SIZE, SIZE)
        return x - y[row], a - b[row]
    if kind == 4:
        return T.clip(T.dot(x, y), -9, 9), np.clip(a.dot(b), -9, 9)
    if kind == 5:
        return x.T.reshape((-1, 2))[::-1].reshape((SIZE, SIZE)) + y, a.T.reshape(-1, 2)[::-1].reshape(
            a.shape
        ) + b
    lengths = [random.choice([1, 6, 6, SIZE]) for _ in range(2)]
    target, source = (tuple(map(some_slice, lengths)) for _ in range(2))
    result = a.copy()
    if kind == 6:
        result[target] = -b[source]
        return T.set_subtensor(x[target], -y[source]), result
    result[target] += b[source]
    return T.inc_subtensor(x[target], y[source]), result


def agrees(seed):
    random.seed(seed)
    arrays = list(np.random.RandomState(seed).randint(-3, 4, (3, SIZE, SIZE)).astype("float32"))
    states = [theano.shared(array) for array in arrays]
    pairs = list(zip(states, arrays))
    for _ in range(16):
        pairs.append(one_step(pairs))
    chosen = pairs[-2:] + random.sample(pairs, 2)
    updates = [(state, T.patternbroadcast(new, [False, False])) for state, (new, _) in zip(states, chosen)]
    step = theano.function([], chosen[3][0], updates=updates)
    for _ in range(2):  # The second call may reuse the first one's memory.
        for state, array in zip(states, arrays):
            state.set_value(array)
        found = [np.asarray(step())]
        found[:0] = [state.get_value() for state in states]
        if not all(np.array_equal(one, expected) for one, (_, expected) in zip(found, chosen)):
            return False
    return True


print(json.dumps([seed for seed in range(int(sys.argv[1]), int(sys.argv[2])) if not agrees(seed)]))
