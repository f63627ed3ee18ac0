"""Theano's convolutions, pooling, softmax and batch normalisation."""

from typing import Any, Dict, List

import numpy as np

from .theano_nodes import Converter, Node, Op


def _kernel(b: Converter, name: str, axes: int, flips: bool) -> str:
    """ONNX correlates. Theano convolves, which is the same with the kernel reversed."""
    if flips and name not in b.constants:
        return b("Slice", name, [-1] * axes, [-(2**62)] * axes, list(range(2, 2 + axes)), [-1] * axes)
    return b.constant(np.flip(b.constants[name], tuple(range(2, 2 + axes)))) if flips else name


def _pads(mode: Any, spans: List[int]) -> List[int]:
    """Return the padding before each axis, and then that after each."""
    if isinstance(mode, str):
        mode = [{"valid": 0, "half": span // 2, "full": span - 1}[mode] for span in spans]
    pairs = [
        np.broadcast_to(one, 2).tolist() for one in ([mode] * len(spans) if isinstance(mode, int) else mode)
    ]
    return [pair[side] for side in (0, 1) for pair in pairs]


def _geometry(b: Converter, node: Node, kernel: int) -> Dict[str, Any]:
    given = node.properties
    if given.get("unshared"):
        raise NotImplementedError("An unshared convolution has no counterpart here")
    sizes = (
        b.shapes.get(node.names[kernel]) or b.known(node.inputs[kernel], "A convolution's kernel").shape
    )[2:]
    dilations = given.get("filter_dilation", [1] * len(sizes))
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations)]
    return {
        "strides": given.get("subsample") or [given["dx"], given["dy"]],  # ConvOp has the older names.
        "pads": _pads(given["border_mode"] if "border_mode" in given else given["out_mode"], spans),
        "dilations": dilations,
        "group": given.get("num_groups", 1),
        "kernel_shape": sizes,
    }


def _convolution(b: Converter, node: Node) -> str:
    geometry = _geometry(b, node, 1)
    kernel = _kernel(b, node.names[1], node.inputs[1].ndim - 2, node.properties.get("filter_flip", True))
    return b("Conv", b.as_type(node.inputs[0], "float32"), kernel, **geometry)


def _transposed_convolution(b: Converter, node: Node) -> str:
    """Its last input gives the output's size, so the whole result is computed and then cut to that."""
    geometry, axes = _geometry(b, node, 0), node.inputs[0].ndim - 2
    starts = geometry.pop("pads")[:axes]
    kernel = _kernel(b, node.names[0], axes, node.properties["filter_flip"])
    whole = b("ConvTranspose", node.names[1], kernel, **geometry)
    whole = b("Pad", whole, [0] * (axes + 4) + geometry["strides"])
    return b("Slice", whole, starts, b("Add", starts, node.names[2]), list(range(2, 2 + axes)))


def _pool(b: Converter, node: Node) -> str:
    window, strides, pads = (b.known(one, "A pooling window").tolist() for one in node.inputs[1:])
    name, mode, leading = node.names[0], node.properties["mode"], node.inputs[0].ndim - len(window)
    if leading != 2:  # ONNX wants exactly a batch axis and a channel axis.
        name = b("Reshape", name, b.vector([-1, 1], b("Shape", name, start=leading)))
    options = {"kernel_shape": window, "strides": strides, "pads": pads * 2}
    options["ceil_mode"] = int(not node.properties["ignore_border"])
    if mode == "max":
        name = b("MaxPool", name, **options)
    else:
        name = b("AveragePool", name, count_include_pad=int(mode != "average_exc_pad"), **options)
        name = b("Mul", name, float(np.prod(window))) if mode == "sum" else name
    if leading != 2:
        name = b("Reshape", name, b.vector(b("Shape", node.names[0], end=leading), b("Shape", name, start=2)))
    return name


def _batch_normalisation(b: Converter, node: Node) -> str:
    x, scale, bias, mean, variance, epsilon = node.names
    factor = b("Div", scale, b("Sqrt", b("Add", variance, epsilon)))
    return b("Add", b("Mul", b("Sub", x, mean), factor), bias)


OPS: Dict[str, Op] = {
    **dict.fromkeys(("AbstractConv2d", "AbstractConv3d", "ConvOp"), _convolution),
    **dict.fromkeys(("AbstractConv2d_gradInputs", "AbstractConv3d_gradInputs"), _transposed_convolution),
    "Pool": _pool,
    "Softmax": lambda b, node: b("Softmax", node.names[0], axis=-1),
    "LogSoftmax": lambda b, node: b("LogSoftmax", node.names[0], axis=-1),
    "AbstractBatchNormInference": _batch_normalisation,
}
