"""Computes random arithmetic on integer scalars, and prints what differs from Theano's compiled code."""

import json
import operator
import random

import theano
import theano.tensor as T

TYPES = ["bool", "int8", "int16", "int32", "int64"]
BINARY = [T.add, T.sub, T.mul, T.maximum, T.minimum, T.lt, T.gt, T.le, T.ge, T.eq, T.neq]
BINARY += [operator.and_, operator.or_, operator.xor]
BINARY += [lambda a, b: a // T.switch(b, b, 3), lambda a, b: a % T.switch(b, b, -3)]
BINARY += [lambda a, b: abs(a) - T.sgn(b), lambda a, b: T.add(-a, b, 2), lambda a, b: T.cast(a - b, "int8")]


def expression(inputs, depth):
    if not depth:
        return random.choice(inputs)
    while True:
        try:
            return random.choice(BINARY)(expression(inputs, depth - 1), expression(inputs, depth - 1))
        except TypeError:  # Booleans lack some operations.
            continue


def value(dtype):
    """They are small, since Theano's code may do anything when 32 or 64 bits overflow."""
    return random.random() < 0.5 if dtype == "bool" else random.randint(-12, 12)


random.seed(0)
inputs = [T.scalar(dtype=dtype) for dtype in TYPES]
outputs = [expression(inputs, 2) for _ in range(60)]
ours = theano.function(inputs, outputs, mode=theano.Mode("cvm", "fast_run"), on_unused_input="ignore")
interpreted = sum(hasattr(thunk, "recipe") for thunk in ours.fn.thunks)
# This linker makes one module of the whole graph, and no thunk for a node.
theanos = theano.function(inputs, outputs, mode=theano.Mode("c", "fast_run"), on_unused_input="ignore")
wrong = []
for _ in range(300):
    values = [value(one.dtype) for one in inputs]
    for output, a, b in zip(outputs, ours(*values), theanos(*values)):
        if (a.dtype, a.shape, a) != (b.dtype, b.shape, b):
            wrong.append([theano.pp(output), values])
try:
    theano.function(inputs[3:], inputs[3] // inputs[4])(1, 0)
except ZeroDivisionError:
    print(json.dumps({"wrong": wrong[:3], "interpreted": interpreted}))
