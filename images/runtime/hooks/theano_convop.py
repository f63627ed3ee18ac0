"""Moves ConvOp, the convolution of code from before 2016, to the GPU. Theano 1.0 refuses it there."""

from theano import gof, tensor
from theano.tensor.nnet import ConvOp, abstract_conv

from .. import MYPY, journal

if MYPY:
    from typing import Any, List, Optional, Sequence  # noqa: F401


def install(gpuarray):
    # type: (Any) -> None
    rewrite = gof.TopoOptimizer(gof.local_optimizer([ConvOp])(_rewrite))
    # It runs before the graph moves to the GPU, which is at position -0.5.
    gpuarray.opt.gpu_seqopt.register("replace_convop", rewrite, -1, "fast_compile", "fast_run", "gpuarray")


def _rewrite(node):
    # type: (Any) -> Optional[List[Any]]
    op, output = node.op, node.outputs[0]
    if not isinstance(op, ConvOp) or output.dtype in tensor.complex_dtypes:
        return None
    dtype = output.dtype if output.dtype in tensor.float_dtypes else "float64"
    images, filters = (tensor.cast(variable, dtype) for variable in node.inputs)
    if op.imshp != op.imshp_logical:
        images = _spread(images, op.imshp[1:], op.imshp_logical[1:], from_start=True)
    if op.kshp != op.kshp_logical:
        filters = _spread(filters, op.kshp, op.kshp_logical, from_start=op.kshp_logical_top_aligned)
    if op.direction_hint == "bprop weights" and (op.out_mode, op.dx, op.dy) == ("valid", 1, 1):
        result = _as_gradient(images, filters)
    else:
        result = abstract_conv.conv2d(images, filters, border_mode=op.out_mode, subsample=(op.dx, op.dy))
    if dtype != output.dtype:
        result = tensor.cast(tensor.round(result, mode="half_to_even"), output.dtype)
    journal.repair("theano-convop")
    return [tensor.patternbroadcast(result, output.broadcastable)]


def _spread(maps, given, wanted, from_start):
    # type: (Any, Sequence[int], Sequence[int], bool) -> Any
    """Puts zeros between the pixels, which is how ConvOp states the gradient of a stride."""
    places = [slice(None), slice(None)]
    for size, spread in zip(given, wanted):
        step = -(-spread // size)
        places.append(slice(0 if from_start else (spread - 1) % step, None, step))
    zeros = tensor.zeros((maps.shape[0], maps.shape[1], wanted[0], wanted[1]), maps.dtype)
    return tensor.set_subtensor(zeros[tuple(places)], maps)


def _as_gradient(images, filters):
    # type: (Any, Any) -> Any
    """Compute it as a gradient, since those kernels suit filters that are nearly as large as the images."""
    swap = (1, 0, 2, 3)
    gradient = abstract_conv.AbstractConv2d_gradWeights(filter_flip=False)
    size = images.shape[2:] - filters.shape[2:] + 1
    return gradient(images.dimshuffle(swap), filters[:, :, ::-1, ::-1].dimshuffle(swap), size).dimshuffle(
        swap
    )
