"""update_order.py keras|tf.keras TRIES [PATTERN]: counts the tries that differ from float64 NumPy.

With UNORDERED=1, Keras runs its updates as it was published.
"""

from __future__ import division, print_function

import functools
import json
import os
import re
import sys

import numpy as np
from dlstrata_runtime.hooks import keras_updates

if os.environ.get("UNORDERED"):
    keras_updates.install = lambda _: None

import tensorflow as tf

if sys.argv[1] == "keras":
    import keras
else:
    keras = tf.keras if hasattr(tf, "keras") else tf.contrib.keras
K, L = keras.backend, keras.layers
# From 1.14 on, tf.keras.optimizers has other classes, which order their own updates.
OPTIMIZERS = sys.modules[keras.optimizers.get.__module__]
IS_TF_1 = hasattr(tf, "global_variables")
IS_KERAS_1 = not hasattr(L, "Add")
ONE = np.ones((1, 1))
CASES = {}


def case(function):
    """Register a case. It returns a function that makes one try, and the right result."""
    CASES[function.__name__] = function
    return function


def late(x, value):
    """Return `value`, read only once a long chain of ops on `x` has run."""
    for _ in range(12):
        x = K.tanh(x)
    return K.minimum(K.abs(K.sum(x)) + 1e6, value)


def states(model):
    return [state for layer in model.layers for state in getattr(layer, "states", ())]


def trainer(model, x, y, steps=1, optimizer=None):
    """Return a function that trains from the same start each time, and gives the losses and the weights."""
    if optimizer is not None:
        model.compile(optimizer, "mse")
    model._make_train_function()
    model.get_weights()
    variables = tf.global_variables() if IS_TF_1 else model.weights + model.optimizer.weights + states(model)
    start = list(zip(variables, K.batch_get_value(variables)))

    def train():
        K.batch_set_value(start)
        return [model.train_on_batch(x, y) for _ in range(steps)] + model.get_weights()

    return train


def caller(variables, outputs, updates):
    """Return a function that calls a Keras function from the same start each time, and gives all values."""
    function, start = K.function([outputs[0]], outputs[1:], updates=updates), K.batch_get_value(variables)

    def call():
        K.batch_set_value(list(zip(variables, start)))
        return function([ONE]) + K.batch_get_value(variables)

    call.function = function
    return call


def one_weight(**options):
    x = L.Input((1,))
    layer = L.Dense(1, weights=[2 * ONE, np.zeros(1)], **options)
    return keras.models.Model(x, layer(x)), layer


def reference(name, epsilon, steps):
    """Train y = w + b towards 0, with a rate of 0.5 and a decay of 1. Return the losses and the weights."""
    w, m, v, schedule, losses = np.array([2.0, 0.0]), 0, 0, 1, []
    for t in range(1, steps + 1):
        losses.append(w.sum() ** 2)
        g, rate = 2 * w.sum(), 0.5 / t
        if name == "SGD":
            step = rate * g
        elif name in ("RMSprop", "Adagrad"):
            v = 0.9 * v + 0.1 * g**2 if name == "RMSprop" else v + g**2
            step = rate * g / (v**0.5 + epsilon)
        elif name == "Adadelta":
            v = 0.95 * v + 0.05 * g**2
            change = g * (m + epsilon) ** 0.5 / (v + epsilon) ** 0.5
            m, step = 0.95 * m + 0.05 * change**2, rate * change
        elif name == "Adamax":
            m, v = 0.9 * m + 0.1 * g, max(0.999 * v, abs(g))
            step = rate / (1 - 0.9**t) * m / (v + epsilon)
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
            step = rate * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t) * m / (v**0.5 + epsilon)
        if name == "Nadam":
            now, soon = (0.9 * (1 - 0.5 * 0.96 ** (0.004 * time)) for time in (t, t + 1))
            schedule *= now
            mean = (1 - now) * g / (1 - schedule) + soon * m / (1 - schedule * soon)
            step = 0.5 * mean / ((v / (1 - 0.999**t)) ** 0.5 + epsilon)
        w = w - step
    return losses + list(w)


def built_in(name):
    options = {"SGD": {}, "Nadam": {"epsilon": 0.01}}.get(name, {"epsilon": 0.01})
    optimizer = getattr(OPTIMIZERS, name)(
        lr=0.5, **dict(options, **({} if name == "Nadam" else {"decay": 1.0}))
    )
    return trainer(one_weight()[0], ONE, 0 * ONE, 3, optimizer), reference(name, 0.01, 3)


for _name in ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam"):
    CASES[_name] = functools.partial(built_in, _name)


@case
def saved_optimizer():
    model = one_weight()[0]
    trainer(model, ONE, 0 * ONE, 2, OPTIMIZERS.Adam(lr=0.5, epsilon=0.01, decay=1.0))()
    model.save("/tmp/saved.h5")
    return trainer(keras.models.load_model("/tmp/saved.h5"), ONE, 0 * ONE), reference("Adam", 0.01, 3)[2:]


@case
def metric_of_a_weight():
    model, layer = one_weight()

    def weight(y_true, y_pred):
        return K.sum(late(y_pred, layer.weights[0]))

    model.compile(OPTIMIZERS.SGD(lr=0.125), "mse", metrics=[weight])
    return trainer(model, ONE, 0 * ONE), [4, 2, 1.5, -0.5]


@case
def regularizer():
    options = {"W_regularizer" if IS_KERAS_1 else "kernel_regularizer": keras.regularizers.l2(1.0)}
    return trainer(one_weight(**options)[0], ONE, 0 * ONE, 1, OPTIMIZERS.SGD(lr=0.125)), [8, 1, -0.5]


@case
def constraint_by_another_weight():
    class Above(keras.constraints.Constraint):
        def __call__(self, bias):
            return bias + late(bias, layer.weights[0])[0]

    model, layer = one_weight(**{"b_constraint" if IS_KERAS_1 else "bias_constraint": Above()})
    return trainer(model, ONE, 0 * ONE, 1, OPTIMIZERS.SGD(lr=0.125)), [4, 1.5, 1.5]


@case
def stateful_rnn():
    x = L.Input(batch_shape=(1, 2, 1))
    weights = [ONE, 0.5 * ONE, np.zeros(1)]
    model = keras.models.Model(x, L.SimpleRNN(1, activation="linear", stateful=True, weights=weights)(x))
    (w, u, b), state, losses = (1.0, 0.5, 0.0), 0.0, []
    for _ in range(3):
        first = w + u * state + b
        second = w + u * first + b
        losses.append(second**2)
        g = 0.02 * second
        w, u, b, state = w - g * (1 + u), u - g * (first + u * state), b - g * (1 + u), second
    return trainer(model, np.ones((1, 2, 1)), 0 * ONE, 3, OPTIMIZERS.SGD(lr=0.01)), losses + [w, u, b]


def moving_mean(calls):
    """Every batch has a mean of 4, and the moving mean starts at 0."""
    x, layer = L.Input((1,)), L.BatchNormalization(momentum=0.5)
    model = keras.models.Model(x, [layer(L.Activation("linear")(x)) for _ in range(calls)])
    train = trainer(model, np.array([[3.0], [5.0]]), [np.zeros((2, 1))] * calls, 1, OPTIMIZERS.SGD(lr=0.0))
    is_unbiased = IS_TF_1 and any("biased" in variable.name for variable in tf.global_variables())
    return lambda: train()[3:4], [4 if is_unbiased else 4 * (1 - 0.5**calls)]


CASES["batch_norm"] = functools.partial(moving_mean, 1)
CASES["shared_batch_norm"] = functools.partial(moving_mean, 3)


@case
def running_total():
    x, total = K.placeholder((1, 1)), K.variable(5.0)
    return caller([total], [x, late(x, total) + 1], [K.update_add(total, 1.0)]), [6, 6]


@case
def swap():
    x, a, b = K.placeholder((1, 1)), K.variable([1.0, 2.0]), K.variable([3.0, 4.0])
    return caller([a, b], [x, x + 1], [(a, b), K.update(b, K.reshape(a, (2,)))]), [2, 3, 4, 1, 2]


@case
def read_in_a_branch():
    x, a, taken, skipped = K.placeholder((1, 1)), K.variable(1.0), K.variable(0.0), K.variable(7.0)
    is_true = K.sum(x) > 0
    updates = [
        K.update_add(a, 1.0),
        K.update(taken, tf.cond(is_true, lambda: late(x, a), lambda: a * 5)),
        tf.cond(is_true, lambda: skipped * 1, lambda: K.update(skipped, a * 3) * 1),
    ]
    return caller([a, taken, skipped], [x, x + 1], updates), [2, 2, 1, 7]


@case
def write_in_a_branch():
    x, a = K.placeholder((1, 1)), K.variable(1.0)
    update = tf.cond(K.sum(x) > 0, lambda: K.update_add(a, 1.0) * 1, lambda: K.update_add(a, 9.0) * 1)
    return caller([a], [x, late(x, a)], [update]), [1, 2]


@case
def read_in_a_loop():
    x, a = K.placeholder((1, 1)), K.variable(1.0)
    total = tf.while_loop(lambda i, _: i < 20, lambda i, total: (i + 1, total + a), [0, K.sum(x)])[1]
    return caller([a], [x, total], [K.update_add(a, 1.0)]), [21, 2]


@case
def read_after_the_write_on_purpose():
    x, a, b = K.placeholder((1, 1)), K.variable(1.0), K.variable(0.0)
    return caller([a, b], [x, late(x, a)], [K.update(b, 10 * K.update_add(a, 1.0))]), [1, 2, 20]


@case
def result_after_the_write_on_purpose():
    x, a = K.placeholder((1, 1)), K.variable(1.0)
    update = K.update_add(a, K.sum(x))
    return caller([a], [x, 10 * update], [update]), [20, 2]


@case
def weight_decay_after_the_step():
    x, a = K.placeholder((1, 1)), K.variable(8.0)
    return caller([a], [x, a * 3], [K.update(a, a - late(x, 2.0)), K.update(a, a * 0.5)]), [24, 3]


@case
def reset_after_the_step():
    x, a = K.placeholder((1, 1)), K.variable(8.0)
    kept = tf.cond(K.sum(x) > 0, lambda: tf.identity(a), lambda: a * 0)
    return caller([a], [x, a * 3], [K.update(a, a - late(x, 2.0)), K.update(a, kept)]), [24, 6]


@case
def read_in_a_skipped_inner_branch():
    x, a, b = K.placeholder((1, 1)), K.variable(1.0), K.variable(0.0)
    is_false = K.sum(x) < 0
    value = tf.cond(is_false, lambda: tf.cond(is_false, lambda: a * 2, lambda: a * 3), lambda: late(x, a))
    return caller([a, b], [x, x + 1], [K.update_add(a, 1.0), K.update(b, value)]), [2, 2, 1]


@case
def weight_listed_twice():
    x, a = K.placeholder((1, 1)), K.variable(8.0)
    step = K.sum(x)
    return caller([a], [x, a * 3], [K.update(a, a - step) for _ in range(2)]), [24, 7]


@case
def fed_in_the_middle():
    x, a = K.placeholder((1, 1)) * K.variable(1.0), K.variable(1.0)
    hidden = x * a
    return caller([a], [hidden, late(hidden, a)], [K.update_add(a, 1.0)]), [1, 2]


@case
def fetch_added_later():
    x, a = K.placeholder((1, 1)), K.variable(1.0)
    update = K.update_add(a, 1.0)
    call = caller([a], [x, late(x, a)], [update])
    getattr(call.function, "fetches", call.function.outputs).append(update * 1)
    return lambda: call()[-1:], [2]


def count_wrong(make, tries):
    K.clear_session()
    attempt, right = make()
    results = [np.concatenate([np.ravel(x) for x in attempt()]) for _ in range(tries)]
    return sum(not np.allclose(found, right, rtol=2e-4, atol=1e-5) for found in results)


chosen = [name for name in sorted(CASES) if re.search("".join(sys.argv[3:]), name)]
print(json.dumps({name: count_wrong(CASES[name], int(sys.argv[2])) for name in chosen}, sort_keys=True))
