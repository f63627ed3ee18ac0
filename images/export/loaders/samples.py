"""Makes the inputs of the proof, and records what the original model computes from them."""

from __future__ import absolute_import, division

import zipfile

import numpy as np

from .. import MYPY, step

if MYPY:
    from typing import Any, List

    from .model import Input, Model  # noqa: F401

    Batch = List[Any]

# For each run: the batch size, and the size of any other free axis in a sequence and in an image.
_SIZES = ((1, 21, 64), (4, 30, 96))
_MOST_GIVEN = 32
_SAMPLE = "Give inputs that suit it with --sample FILE.npz."


def seeded(inputs):
    # type: (List[Input]) -> List[Batch]
    random = np.random.RandomState(0)
    return [[_array(one, run, random) for one in inputs] for run in range(len(_SIZES))]


def _array(wanted, run, random):
    # type: (Input, int, Any) -> Any
    if wanted.shape is None or np.dtype(wanted.dtype).kind not in "fiub":
        if wanted.shape is None:
            message = "The model does not give the shape of {0}. {1} --inputs {0}=VALUE fixes a setting."
        else:
            message = "The input {0} is text, which is not exported. Name the first numbers with --inputs."
        raise step.Refusal(message.format(wanted.name, _SAMPLE))
    batch, steps, pixels = _SIZES[run]
    free = [batch] + [pixels if len(wanted.shape) > 3 else steps] * len(wanted.shape)
    shape = [size or other for size, other in zip(wanted.shape, free)]
    if wanted.one_hot:
        array = random.randint(shape[-1], size=shape[:-1] + [1]) == np.arange(shape[-1])
    elif wanted.tokens:
        array = random.randint(wanted.tokens, size=shape)
    elif np.dtype(wanted.dtype).kind == "f":
        array = random.standard_normal(shape) if run else random.uniform(size=shape)
    else:
        array = random.randint(256 if wanted.dtype == "uint8" else 2, size=shape)
    array = np.array(array, wanted.dtype)
    if wanted.mask_value is not None and len(shape) > 1 and shape[1] > 2:
        # Sequences are padded at either end, and a mask must skip both.
        array[0::3, : shape[1] // 3] = array[1::3, -(shape[1] // 3) :] = wanted.mask_value
    return array


def given(inputs):
    # type: (List[Input]) -> List[Batch]
    """Return the first of the user's samples as one batch, and more of them as another."""
    names = [one.name for one in inputs]
    try:
        with np.load("sample.npz", allow_pickle=False) as archive:
            held = {name: archive[name] for name in archive.files}
    except (AttributeError, EnvironmentError, EOFError, TypeError, ValueError, zipfile.BadZipfile):
        raise step.Refusal("--sample is not an archive of numeric arrays. Write it with numpy.savez.")
    by_name = {_plain(name): array for name, array in held.items()}
    if len(inputs) == len(held) == 1:
        arrays = list(held.values())
    else:
        arrays = [by_name.get(_plain(name), held.get("arr_%d" % n)) for n, name in enumerate(names)]
    if any(array is None for array in arrays):
        message = "--sample holds %s, and the model's inputs are %s. Give each array its input's name."
        raise step.Refusal(message % (", ".join(sorted(held)) or "nothing", ", ".join(names)))
    for one, array in zip(inputs, arrays):
        _check(one, array)
    return [[_rows(one, array, run) for one, array in zip(inputs, arrays)] for run in (0, 1)]


def _plain(name):
    # type: (str) -> str
    return (name[:-2] if name.endswith(":0") else name).lower()


def _check(wanted, array):
    # type: (Input, Any) -> None
    shape = list(array.shape) if wanted.shape is None else wanted.shape
    fits = len(shape) == array.ndim and all(a in (None, b) for a, b in zip(shape[1:], array.shape[1:]))
    if not (fits and array.size and array.dtype.kind in "fiub"):
        message = "--sample has %s of shape %s for %s, which takes numbers of shape %s. Correct the file."
        raise step.Refusal(message % (array.dtype, list(array.shape), wanted.name, shape))


def _rows(wanted, array, run):
    # type: (Input, Any, int) -> Any
    if not wanted.shape:  # Nothing says that it has a batch axis.
        return array.astype(wanted.dtype)
    count = wanted.shape[0] or (min(max(len(array), 2), _MOST_GIVEN) if run else 1)
    start = run * count if wanted.shape[0] else 0
    return array.take(range(start, start + count), axis=0, mode="wrap").astype(wanted.dtype)


def record(model, batches):
    # type: (Model, List[Batch]) -> step.Result
    try:
        results = [[np.asarray(output) for output in model.run(batch)] for batch in batches]
        again = model.run(batches[-1])
    except Exception as error:  # Each framework has its own kinds.
        shapes = ", ".join(str(list(array.shape)) for array in batches[0])
        message = "The original model does not run on inputs such as %s (%s). %s"
        raise step.Refusal(message % (shapes, step.summary(error), _SAMPLE))
    for name, first, second in zip(model.outputs, results[-1], again):
        scale = np.abs(np.nan_to_num(first.astype(float))).max() if first.size else 0
        if np.shape(second) != first.shape or not np.allclose(first, second, 0, 1e-5 * scale, equal_nan=True):
            message = (
                "The original gives another %s each time, as with dropout left on, so no export can agree. "
            )
            raise step.Refusal(message % name + "Name an earlier output with --outputs.", step.FAILED)
    arrays = {}
    for run, (batch, outputs) in enumerate(zip(batches, results)):
        arrays.update({"input_%d_%d" % (run, n): array for n, array in enumerate(batch)})
        arrays.update({"output_%d_%d" % (run, n): array for n, array in enumerate(outputs)})
    np.savez("out/samples.npz", **arrays)
    return {"shapes": [one.shape for one in model.inputs]}
