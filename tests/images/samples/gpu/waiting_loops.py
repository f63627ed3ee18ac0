"""Each function checks that loops which wait for a shared launch change nothing. It prints the failures."""

import json
import pickle
import sys
import threading
import traceback

import numpy as np
import theano
import theano.tensor as T
from theano.gpuarray.basic_ops import as_gpuarray_variable
from theano.ifelse import ifelse

sys.path.append("/emu/source")
import counts

SQUARE = np.arange(400, dtype="float32").reshape(20, 20)
equal = np.testing.assert_array_equal


def launches(function, *arguments):
    before = counts.calls()
    function(*arguments)
    return counts.by_kind(counts.calls() - before)["launches"]


def error_of(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return "%s: %s" % (type(error).__name__, error)


def counters(count, **options):
    states = [theano.shared(SQUARE[: i % 20 + 1]) for i in range(count)]
    return states, theano.function([], updates=[(one, one * 2 + 1) for one in states], **options)


def updates_share_a_launch():
    states, step = counters(8)
    assert launches(step) == 1
    equal(states[7].get_value(), SQUARE[:8] * 2 + 1)


def an_idle_card_counts_and_does_not_compute():
    states, step = counters(2)
    with counts.idle():
        assert launches(step) == 1
    equal(states[1].get_value(), SQUARE[:2])


def a_full_table_is_launched():
    states, step = counters(120)
    assert 1 < launches(step) < 6
    for number, state in enumerate(states):
        equal(state.get_value(), SQUARE[: number % 20 + 1] * 2 + 1)


def a_profile_sees_each_launch():
    assert launches(counters(8, profile=theano.compile.ProfileStats(atexit_print=False))[1]) == 8


def other_linkers_launch_at_once():
    for linker in ("vm", "c|py"):
        states, step = counters(2, mode=theano.Mode(linker))
        assert launches(step) == 2
        equal(states[1].get_value(), SQUARE[:2] * 2 + 1)


def the_machine_can_be_called_directly():
    states, step = counters(2)
    step.fn(n_calls=2)
    equal(states[1].get_value(), SQUARE[:2] * 4 + 3)


def a_pickled_function_does_not_need_our_thunks():
    x = T.fmatrix()
    pickled = pickle.dumps(theano.function([x], x * 2 + 1))
    assert b"theano_thunks" not in pickled
    equal(pickle.loads(pickled)(SQUARE), SQUARE * 2 + 1)


class Peek(theano.Op):
    def make_node(self, x):
        return theano.Apply(self, [as_gpuarray_variable(x, None)], [T.fmatrix()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.asarray(inputs[0])


def a_users_op_sees_finished_values():
    equal(theano.function([], Peek()(theano.shared(SQUARE) + 1))(), SQUARE + 1)


def another_thread_can_use_the_card_meanwhile():
    (state,), step = counters(1)
    errors = []

    class Wait(Peek):
        def perform(self, node, inputs, outputs):
            thread = threading.Thread(target=lambda: errors.append(error_of(step)))
            thread.start()
            thread.join()
            Peek.perform(self, node, inputs, outputs)

    equal(theano.function([], Wait()(theano.shared(SQUARE) + 1))(), SQUARE + 1)
    assert errors == [None], errors
    equal(state.get_value(), SQUARE[:1] * 2 + 1)


def both_branches_see_finished_values():
    x, flag = theano.shared(SQUARE), T.bscalar()
    function = theano.function([flag], ifelse(flag, x + 1, x * 3) - 2)
    equal([function(1), function(0)], [SQUARE - 1, SQUARE * 3 - 2])


def errors_are_theanos():
    x, y, i = T.fmatrix(), T.fmatrix(), T.lscalar()
    add = theano.function([x, y], T.maximum((x + 1).dot(x), y))
    assert "ValueError: GpuElemwise. Input dimension mis-match" in error_of(add, SQUARE, SQUARE[:3])
    assert "Apply node that caused the error: GpuDot22" in error_of(add, SQUARE[:3], SQUARE)
    equal(add(SQUARE[:2, :2], SQUARE[:2, :2]), (SQUARE[:2, :2] + 1).dot(SQUARE[:2, :2]))
    state = theano.shared(SQUARE)
    assert "IndexError" in error_of(theano.function([i], state[i]), 20)
    assert "IndexError" in error_of(theano.function([i], updates={state: T.inc_subtensor(state[i], 1)}), -21)
    assert "ValueError" in error_of(theano.function([i], state.reshape((i, 7))), 3)
    equal(state.get_value(), SQUARE)


def unusual_arrays_are_right():
    shapes = {"float32": (1500, 1500), "float16": (3, 4), "float64": (0, 4), "int8": (2, 3, 2, 3, 2, 3)}
    for dtype, shape in shapes.items():
        array = np.random.randint(9, size=shape).astype(dtype)
        x = theano.gpuarray.gpuarray_shared_constructor(array)
        y = T.inc_subtensor((x + x)[::2], x[::2]).T * x.T
        expected = array + array
        expected[::2] += array[::2]
        equal(theano.function([], y)(), expected.T * array.T)


def a_graph_that_needs_two_arrays_fits_into_two():
    x, turn = theano.shared(np.ones((1 << 16, 16), "float32")), theano.shared(np.eye(16, dtype="float32"))
    mode = theano.compile.get_default_mode().excluding("inplace", "fusion")
    function = theano.function([], abs(-T.sqr(x)).dot(turn), mode=mode)

    def take(size):
        return theano.gpuarray.pygpu.empty(size, "int8", context=theano.gpuarray.get_context(None))

    room, others = take(9 << 20), []
    while not error_of(lambda: others.append(take(1 << 20))):
        pass
    del room
    equal(function(), 1)


def samples_are_unfolded_together():
    x, w = T.ftensor4(), T.ftensor4()
    y = T.nnet.conv2d(x, w, border_mode=2, filter_dilation=(2, 2), num_groups=2)
    function = theano.function([x, w], [y] + theano.grad(T.sqr(y).sum(), [x, w]))
    # Two samples' columns fit into the 4 MB.
    images, kernels = (
        np.random.randint(-1, 2, s).astype("float32") for s in ((5, 4, 100, 100), (2, 2, 3, 3))
    )
    outputs, for_images, for_kernels = zip(*[function(image[None], kernels) for image in images])
    expected = np.concatenate(outputs), np.concatenate(for_images), sum(for_kernels)
    for found, right in zip(function(images, kernels), expected):
        equal(found, right)
    assert launches(function, images, kernels) - launches(function, images[:1], kernels) == 3 * 2


def rows_are_as_pygpu_gives_them():
    array = theano.gpuarray.pygpu.array(SQUARE, context=theano.gpuarray.get_context(None))
    for whole, expected in ((array, SQUARE), (array.T[::-2], SQUARE.T[::-2]), (array[3], SQUARE[3])):
        ours, pygpus = whole[4], whole[(4,)]
        assert (ours.gpudata, ours.strides, ours.flags.num) == (
            pygpus.gpudata,
            pygpus.strides,
            pygpus.flags.num,
        )
        equal(np.asarray(ours), expected[4])
    array[0] = array[5]
    equal(np.asarray(array)[:2], SQUARE[[5, 1]])
    assert "IndexError" in error_of(array.__getitem__, 20)
    assert "ValueError" in error_of(array.__setitem__, 0, array[1, :3])


CASES = [
    # This comes first. After more compiling, Theano fails in other threads even without our thunks.
    another_thread_can_use_the_card_meanwhile,
    updates_share_a_launch,
    an_idle_card_counts_and_does_not_compute,
    a_full_table_is_launched,
    a_profile_sees_each_launch,
    other_linkers_launch_at_once,
    the_machine_can_be_called_directly,
    a_pickled_function_does_not_need_our_thunks,
    a_users_op_sees_finished_values,
    both_branches_see_finished_values,
    errors_are_theanos,
    unusual_arrays_are_right,
    samples_are_unfolded_together,
    rows_are_as_pygpu_gives_them,
    a_graph_that_needs_two_arrays_fits_into_two,
]
failures = {}
for case in CASES:
    try:
        case()
    except Exception:
        failures[case.__name__] = traceback.format_exc()
print(json.dumps(failures))
