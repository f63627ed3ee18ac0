"""The PyTorch expression for each of ONNX's ops, as opset 18 has them."""

from typing import TYPE_CHECKING, Any, Callable, Dict, List

import numpy as np
from onnx import helper, numpy_helper

from .source import literal

if TYPE_CHECKING:
    from .traced import Traced

_METHODS = (
    "Abs Neg Exp Log Sqrt Erf Sin Cos Tan Sinh Cosh Tanh Asin Acos Atan Sign Floor Ceil Round Reciprocal"
)
_METHODS += " Sigmoid Relu IsNaN IsInf"
_INFIX = {
    "Add": "+",
    "Sum": "+",
    "Sub": "-",
    "Mul": "*",
    "Pow": "**",
    "Equal": "==",
    "Less": "<",
    "Greater": ">",
}
_INFIX |= {"LessOrEqual": "<=", "GreaterOrEqual": ">=", "And": "&", "Or": "|", "Xor": "^"}
_INFIX |= {"BitwiseAnd": "&", "BitwiseOr": "|", "BitwiseXor": "^"}
# {0} is an input, {p0} that input as Python's numbers, {all} all inputs, and any other name an attribute.
_FORMS = {name: f"{{0}}.{name.lower()}()" for name in _METHODS.split()} | {
    "Identity": "{0}",
    "StopGradient": "{0}.detach()",
    "ClipGradient": "clip_gradient({0}, {p1}, {p2})",
    "ScaleGradient": "{p1} * {0} + (1 - {p1}) * {0}.detach()",
    "Not": "~{0}",
    "MatMul": "{0} @ {1}",
    "Softplus": "F.softplus({0})",
    "Softsign": "F.softsign({0})",
    "Selu": "F.selu({0})",
    "Elu": "F.elu({0}, {alpha})",
    "LeakyRelu": "F.leaky_relu({0}, {alpha})",
    "ThresholdedRelu": "{0} * ({0} > {alpha})",
    "HardSigmoid": "({alpha} * {0} + {beta}).clamp(0, 1)",
    "PRelu": "F.relu({0}) - {1} * F.relu(-{0})",
    "Softmax": "{0}.softmax({axis})",
    "LogSoftmax": "{0}.log_softmax({axis})",
    "Where": "torch.where({0}.bool(), {1}, {2})",
    "Clip": "{0}.clamp({1}, {2})",
    "Size": "shape_of({0}).prod()",
    "Reshape": "reshape({0}, {p1})",
    "Flatten": "{0}.reshape({0}.shape[:{axis}].numel(), -1)",
    "Unsqueeze": "unsqueeze({0}, {p1})",
    "Expand": "expand({0}, {p1})",
    "Tile": "{0}.repeat({p1})",
    "Transpose": "{0}.permute({perm})",
    "Concat": "torch.cat([{all}], {axis})",
    "Gather": "gather({0}, {1}, {axis})",
    "GatherElements": "{0}.gather({axis}, {1}.long())",
    "GatherND": "{0}[{1}.long().unbind(-1)]",
    "ScatterElements": "{0}.scatter({axis}, {1}.long(), {2})",
    "ScatterND": "{0}.index_put({1}.long().unbind(-1), {2})",
    "Range": "torch.arange({p0}, {p1}, {p2}, dtype={0}.dtype, device={0}.device)",
    "CumSum": "{0}.cumsum({p1})",
    "Einsum": "torch.einsum({equation}, {all})",
    "ArgMax": "{0}.argmax({axis}, bool({keepdims}))",
    "ArgMin": "{0}.argmin({axis}, bool({keepdims}))",
    "OneHot": "torch.where(F.one_hot({0}.long(), int({1})).bool(), {2}[1], {2}[0]).movedim(-1, {axis})",
    "SequenceConstruct": "[{all}]",
    "SequenceAt": "{0}[{p1}]",
    "GlobalAveragePool": "{0}.mean(tuple(range(2, {0}.dim())), keepdim=True)",
    "GlobalMaxPool": "{0}.amax(tuple(range(2, {0}.dim())), keepdim=True)",
    "LRN": "F.local_response_norm({0}, {size}, {alpha}, {beta}, {bias})",
    "BatchNormalization": "normalise({0}, {1}, {2}, {3}, {4}, {epsilon})",
    "DepthToSpace": "depth_to_space({0}, {blocksize}, {mode} == 'DCR')",
    "SpaceToDepth": "space_to_depth({0}, {blocksize})",
}
_DEFAULTS: Dict[str, Dict[str, Any]] = {
    **{name: {"axis": 0} for name in ("Gather", "GatherElements", "ScatterElements")},
    **{name: {"axis": -1} for name in ("Softmax", "LogSoftmax", "OneHot")},
    **{name: {"axis": 0, "keepdims": 1} for name in ("ArgMax", "ArgMin")},
    "Flatten": {"axis": 1},
    "DepthToSpace": {"mode": "DCR"},
    **{name: {"alpha": 1.0} for name in ("Elu", "ThresholdedRelu")},
    "LeakyRelu": {"alpha": 0.01},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LRN": {"alpha": 1e-4, "beta": 0.75, "bias": 1.0},
    "BatchNormalization": {"epsilon": 1e-5},
}
_REDUCTIONS = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceMax": "amax", "ReduceMin": "amin"}
_TYPES = {"f": "float()", "i": "long()", "u": "long()", "b": "bool()"}


class _Fields(Dict[str, str]):
    """Makes an input's text only if it is used, since a constant that is a tensor becomes a buffer."""

    def __init__(self, code: "Traced", inputs: List[str], settings: Dict[str, Any]) -> None:
        self._code, self._inputs, self._settings = code, [*inputs, "", "", "", ""], settings

    def __missing__(self, key: str) -> str:
        if key == "all":
            return ", ".join(map(self._code.tensor, filter(None, self._inputs)))
        if key[1:].isdigit():
            return (self._code.plain if key[0] == "p" else self._code.tensor)(self._inputs[int(key[1:])])
        value = self._settings[key]
        return literal(value.decode() if isinstance(value, bytes) else value)


def _filled(form: str, code: "Traced", inputs: List[str], settings: Dict[str, Any]) -> str:
    for n in range(5):
        form = form.replace(f"{{{n}}}", f"{{t{n}}}")
    return form.format_map(_Fields(code, inputs, settings))


def expression(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    op, inputs = node.op_type, list(node.input)
    settings = _DEFAULTS.get(op, {}) | settings
    if op in _INFIX:
        return f" {_INFIX[op]} ".join(code.operands(inputs))
    if op not in _FORMS and op not in _CHOSEN:
        raise NotImplementedError(f"a traced layer has the op {literal(op)}")
    return _filled(_FORMS.get(op) or _CHOSEN[op](code, node, settings), code, inputs, settings)


def _cast(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    is_weight = node.input[0] not in code.constants and code.tensor(node.input[0]).startswith("self.")
    method = _TYPES[helper.tensor_dtype_to_np_dtype(settings["to"]).kind]
    return (
        "{0}"
        if is_weight and method == "float()" and "constant" not in code.tensor(node.input[0])
        else "{0}." + method
    )


def _extreme(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    """Where the two are equal, TensorFlow gives the gradient to the first."""
    if len(node.input) != 2:
        return f"torch.stack(torch.broadcast_tensors({{all}})).a{node.op_type.lower()}(0)"
    return f"torch.where({{0}} {'>=' if node.op_type == 'Max' else '<='} {{1}}, {{0}}, {{1}})"


def _reduce(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    has_axes = any(node.input[1:]) and np.size(code.constants.get(node.input[1], 1))
    if not has_axes and settings.get("noop_with_empty_axes"):
        return "{0}"
    axes, keeps = "{p1}" if has_axes else "tuple(range({0}.dim()))", bool(settings.get("keepdims", 1))
    if node.op_type == "ReduceProd":
        return f"{{0}}.prod({axes}[0], {keeps})"
    if node.op_type == "ReduceMax" and code.shares_ties and not keeps:
        return f"max_as_theano({{0}}, tuple({axes}))"
    squared = ".square()" * (node.op_type == "ReduceSumSquare")
    return f"{{0}}{squared}.{_REDUCTIONS.get(node.op_type, 'sum')}({axes}{', keepdim=True' * keeps})"


def _slice(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    known = [code.constants[name].tolist() for name in node.input[1:] if name in code.constants]
    if len(known) == 4 and set(known[0]) == set(known[3]) == {-1} and max(known[1]) < -(2**30):
        return "{0}.flip({p3})"
    if len(known) == len(node.input) - 1 > 2 and min(known[2]) >= 0 and min((known + [[1]])[3]) > 0:
        parts = [":"] * (max(known[2]) + 1)
        for start, stop, axis, step in zip(*(known + [[1] * len(known[0])])[:4]):
            parts[axis] = f"{int(start) or ''}:{int(stop) if stop < 2**30 else ''}" + f":{int(step)}" * (
                step > 1
            )
        return f"{{0}}[{', '.join(parts)}]"
    return f"cut({{0}}, {', '.join(f'{{p{n}}}' for n in range(1, len(node.input)))})"


def _padded(settings: Dict[str, Any], value: str, filler: str, most: Any) -> List[str]:
    """Return the padded value, and the padding that is left to PyTorch's function."""
    window = settings["kernel_shape"]
    rank, extra = len(window), f", value={filler}" if filler else ""
    if settings.get("auto_pad", b"").startswith(b"SAME"):
        spans = [(n - 1) * rate + 1 for n, rate in zip(window, settings.get("dilations", [1] * rank))]
        return [
            f"pad_same({value}, {literal(spans)}, {literal(settings.get('strides', [1] * rank))}{extra})",
            "0",
        ]
    pads = settings.get("pads", [0] * 2 * rank)
    if pads[:rank] == pads[rank:] and np.all(np.array(pads[:rank]) <= most):
        return [value, literal(pads[:rank])]
    amounts = [pads[n + side] for n in range(rank)[::-1] for side in (0, rank)]
    return [f"F.pad({value}, {literal(amounts)}{extra})", "0"]


def _geometry(settings: Dict[str, Any]) -> str:
    names = {"strides": "stride", "dilations": "dilation", "group": "groups"}
    given = {
        ours: settings[name] for name, ours in names.items() if np.any(np.array(settings.get(name, 1)) != 1)
    }
    return "".join(f", {name}={literal(value)}" for name, value in given.items())


def _convolution(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    value, padding = _padded(settings, "{0}", "", np.inf)
    # On a CPU, the gradient of such a one crashes PyTorch if the channels lie last.
    if max(settings["kernel_shape"]) == 1 < max(settings.get("strides", [1])):
        value += ".clone(memory_format=torch.contiguous_format)"
    rank = len(settings["kernel_shape"])
    return f"F.conv{rank}d({value}, {{1}}, {{2}}, padding={padding}{_geometry(settings)})"


def _transposed(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    rank = len(settings["kernel_shape"])
    if "output_shape" in settings or settings.get("auto_pad", b"").startswith(b"SAME"):
        whole = f"F.conv_transpose{rank}d({{0}}, {{1}}{_geometry(settings)})"
        strides = literal(settings.get("strides", [1] * rank))
        sizes = (
            "{output_shape}"
            if "output_shape" in settings
            else f"[n * hop for n, hop in zip({{0}}.shape[2:], {strides})]"
        )
        return f"cut_to({whole}, {sizes})" + (
            f" + {{2}}.view(-1{', 1' * rank})" if any(node.input[2:]) else ""
        )
    pads = settings.get("pads", [0] * 2 * rank)
    cuts = [-pads[n + side] for n in range(rank)[::-1] for side in (0, rank)]
    more = literal(settings.get("output_padding", 0))
    whole = f"F.conv_transpose{rank}d({{0}}, {{1}}, {{2}}, output_padding={more}{_geometry(settings)})"
    return f"F.pad({whole}, {literal(cuts)})"


def _pool(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    window, is_max = settings["kernel_shape"], node.op_type == "MaxPool"
    function = (
        "max_pool_as_theano"
        if is_max and code.shares_ties
        else f"F.{'max' if is_max else 'avg'}_pool{len(window)}d"
    )
    rest = ", ceil_mode=True" * settings.get("ceil_mode", 0)

    def pooled(value: str, more: str = "") -> str:
        value, padding = _padded(settings, value, "-torch.inf" * is_max, np.array(window) // 2)
        strides = literal(settings.get("strides", 1))
        return f"{function}({value}, {literal(window)}, {strides}, {padding}{rest}{more})"

    if is_max or settings.get("count_include_pad"):
        return pooled("{0}")
    if _padded(settings, "", "", np.array(window) // 2)[0]:
        return f"{pooled('{0}')} / {pooled('torch.ones_like({0}[:1, :1])')}"
    return pooled("{0}", ", count_include_pad=False")


def _resize(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    sizes = "{p3}" if any(node.input[3:]) else "[n * scale for n, scale in zip({0}.shape, {p2})]"
    places = settings.get("coordinate_transformation_mode", b"half_pixel").decode()
    return f"resize({{0}}, {sizes}, {settings.get('mode') == b'linear'}, {literal(places)})"


def _gemm(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    product = f"{{0}}{'.T' * settings.get('transA', 0)} @ {{1}}{'.T' * settings.get('transB', 0)}"
    return product + " + {2}" * any(node.input[2:])


def _filled_tensor(code: "Traced", node: Any, settings: Dict[str, Any]) -> str:
    value = numpy_helper.to_array(settings["value"]).item() if "value" in settings else 0.0
    return f"torch.full({{p0}}, {literal(value)}, device={{0}}.device)"


_CHOSEN: Dict[str, Callable[["Traced", Any, Dict[str, Any]], str]] = {
    **dict.fromkeys((*_REDUCTIONS, "ReduceProd", "ReduceSumSquare"), _reduce),
    **dict.fromkeys(("MaxPool", "AveragePool"), _pool),
    **dict.fromkeys(("Max", "Min"), _extreme),
    "Cast": _cast,
    "Slice": _slice,
    "Conv": _convolution,
    "ConvTranspose": _transposed,
    "Resize": _resize,
    "Gemm": _gemm,
    "ConstantOfShape": _filled_tensor,
    "Div": lambda code, node, settings: "divide({0}, {1})",
    "Mod": lambda code, node, settings: "{0}.fmod({1})" if settings.get("fmod") else "{0} % {1}",
    "Shape": lambda code, node, settings: (
        "shape_of({0})"
        + (f"[{int(settings.get('start', 0))}:{literal(settings.get('end'))}]" if settings else "")
    ),
    "Squeeze": lambda code, node, settings: "{0}.squeeze({p1})" if any(node.input[1:]) else "{0}.squeeze()",
    "Pad": lambda code, node, settings: (
        "pad_all({0}, {p1}"
        + (", {mode}" if "mode" in settings else "")
        + (", value=float({2}))" if any(node.input[2:3]) else ")")
    ),
    "Split": lambda code, node, settings: (
        ("{0}.split({p1}" if any(node.input[1:]) else f"{{0}}.chunk({len(node.output)}")
        + f", {int(settings.get('axis', 0))})"
    ),
}
