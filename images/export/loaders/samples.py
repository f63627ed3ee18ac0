"""Makes the inputs of the proof, and records what the original model computes from them."""

from __future__ import absolute_import, division

import itertools
import os
import time
import zipfile

import numpy as np

from .. import MYPY, step

if MYPY:
    from typing import Any, Iterator, List, Optional, Tuple  # noqa: F401

    from .model import Input, Model  # noqa: F401

    Batch = List[Any]

# For each run: the batch size, and the size of any other free axis in a sequence and in an image.
_SIZES = ((1, 21, 64), (4, 30, 96))
_USUAL_SIZES = (28, 32, 48, 64, 96, 100, 112, 128, 160, 192, 224, 227, 256, 299, 300, 320, 416)
_USUAL_BATCHES = (1, 8, 10, 16, 20, 32, 50, 64, 100, 128, 256)
_MOST_VALUES = 2**22  # In one seeded input.
_SEARCH_SECONDS = 120
_MOST_GIVEN = 32
_SAMPLE = "Give inputs that suit it with --sample FILE.npz."


def choose(model):
    # type: (Model) -> List[Batch]
    """Return the inputs of the two runs."""
    return _given(model.inputs) if os.path.exists("sample.npz") else _seeded(model)


def _seeded(model):
    # type: (Model) -> List[Batch]
    def batch(run, size, rows=None):
        # type: (int, Optional[int], Optional[int]) -> Batch
        random = np.random.RandomState(run)
        return [_array(one, run, (rows, size), random) for one in model.inputs]

    usual = [batch(run, None) for run in (0, 1)]
    if all(_fits(model, one) for one in usual):
        return usual
    has_sizes = all(all((one.shape or [])[1:]) for one in model.inputs)
    for rows in _USUAL_BATCHES:
        if all(_fits(model, batch(run, None, rows), not has_sizes) for run in (0, 1)):
            step.note("The model takes only some sizes of batch, so the export takes %d." % rows)
            for one in model.inputs:
                one.shape = one.shape and [one.shape[0] or rows] + one.shape[1:]
            return [batch(run, None) for run in (0, 1)]
    if has_sizes:
        return usual
    first = next((size for size in _sizes(model.inputs) if _fits(model, batch(0, size))), None)
    if first is None:
        return usual
    second = next((size for size in (first + first // 2, 2 * first) if _fits(model, batch(1, size))), first)
    sizes = " and ".join(map(str, sorted({first, second})))
    step.note("The model does not take every size, so the proof gives its free axes %s." % sizes)
    return [batch(0, first), batch(1, second)]


def _sizes(inputs):
    # type: (List[Input]) -> Iterator[int]
    """Yield the sizes to try: the usual ones, then longer ones for a model that crops, and then all."""
    end = time.time() + _SEARCH_SECONDS
    for size in itertools.chain(_USUAL_SIZES, (2**n for n in range(9, 20)), range(1, 4097)):
        counts = [np.prod([float(n or size) for n in (one.shape or [])[1:]]) for one in inputs]
        if max(counts) <= _MOST_VALUES and time.time() < end:
            yield size


def _fits(model, batch, needs_whole_rows=False):
    # type: (Model, Batch, bool) -> bool
    try:
        outputs = [np.asarray(one) for one in model.run(batch)]
    except Exception:  # Each framework has its own kinds.
        return False
    rows = len(batch[0]) if batch[0].ndim else 1
    # A reshape to [-1, N] takes an image that is too large for several of the right size.
    is_split = batch[0].ndim > 3 and any(one.ndim == 2 and 1 < len(one) / rows <= 16 for one in outputs)
    # It also takes any batch whose values happen to divide by N, and then cuts its rows across the samples.
    is_split |= needs_whole_rows and any(one.ndim and len(one) > rows and len(one) % rows for one in outputs)
    return all(one.size for one in outputs) and not is_split


def _array(wanted, run, sizes, random):
    # type: (Input, int, Tuple[Optional[int], Optional[int]], Any) -> Any
    """`sizes` may give the batch's, and that of the other free axes."""
    if wanted.shape is None:
        message = "The model does not give the shape of {0}. {1} --inputs {0}=VALUE fixes a setting."
        raise step.Refusal(message.format(wanted.name, _SAMPLE))
    batch, steps, pixels = _SIZES[run]
    free = [sizes[0] or batch] + [sizes[1] or (pixels if len(wanted.shape) > 3 else steps)] * len(
        wanted.shape
    )
    shape = [fixed or other for fixed, other in zip(wanted.shape, free)]
    if wanted.one_hot:
        array = random.randint(shape[-1], size=shape[:-1] + [1]) == np.arange(shape[-1])
    elif wanted.is_mask:
        array = np.ones(shape)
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


def _given(inputs):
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


def computed(model, batches):
    # type: (Model, List[Batch]) -> List[List[Any]]
    """Return the original's outputs, unless no export could be proven by them."""
    try:
        results = [[np.asarray(output) for output in model.run(batch)] for batch in batches]
        again = model.run(batches[-1])
    except step.Refusal:
        raise
    except Exception as error:  # Each framework has its own kinds.
        shapes = ", ".join(str(list(array.shape)) for array in batches[0])
        message = "The original model does not run on inputs such as %s (%s). %s"
        raise step.Refusal(message % (shapes, step.summary(error), _SAMPLE))
    cure = "Name an earlier output with --outputs."
    for (name, _), first, second in zip(model.outputs, results[-1], again):
        if not np.isfinite(first.astype(float)).any():
            raise step.Refusal("The original's %s holds no number for these inputs. %s" % (name, _SAMPLE))
        scale = np.abs(np.nan_to_num(first.astype(float))).max()
        if np.shape(second) != first.shape or not np.allclose(first, second, 0, 1e-5 * scale, equal_nan=True):
            message = (
                "The original gives another %s each time, as with dropout left on, so no export can agree. "
            )
            raise step.Refusal(message % name + cure, step.FAILED)
        cure = "End the model before that: --outputs %s" % name
    if model.check:
        model.check(batches[-1])
    if _mixes_rows(model, batches[-1], results[-1]):
        cause = "A sample's output depends on the rest of its batch, as in training."
        if model.has_averages:
            raise step.Refusal(cause + " Call the function for inference, as with is_training=False.")
        step.note(cause + " The export does the same.")
    for one, array in zip(model.inputs, batches[0]):
        one.shape = [None] * array.ndim if one.shape is None else one.shape
    return results


def _mixes_rows(model, batch, outputs):
    # type: (Model, Batch, List[Any]) -> bool
    rows = {one.shape[:1] for one in batch + outputs}
    if len(rows) > 1 or min(rows) < (2,):
        return False
    copies = [np.repeat(one[:1], len(one), 0) for one in batch]
    alone = model.run(copies) if _fits(model, copies) else []
    pairs = [(a[0], b[0]) for a, b in zip(outputs, alone) if a.dtype.kind == "f" and a.shape == np.shape(b)]
    return any(np.abs(a - b).max() > 1e-2 * np.abs(a).max() for a, b in pairs)


def record(model, batches):
    # type: (Model, List[Batch]) -> step.Result
    arrays = {}
    for run, (batch, outputs) in enumerate(zip(batches, computed(model, batches))):
        arrays.update({"input_%d_%d" % (run, n): array for n, array in enumerate(batch)})
        arrays.update({"output_%d_%d" % (run, n): array for n, array in enumerate(outputs)})
    np.savez("out/samples.npz", **arrays)
    return {"shapes": [one.shape for one in model.inputs]}
