"""Compile Theano's GPU code with no GPU and no driver.

The process must have device=cpu and dnn.enabled=True. Nothing here runs a kernel or calls cuDNN on data:
a pass says that the sources, headers, compilers and libraries fit each other, and no more.
"""

from __future__ import absolute_import, division

import codecs
import contextlib
import ctypes
import datetime
import os
import re
import shutil
import sys
import tempfile
from collections import OrderedDict
from multiprocessing import cpu_count
from multiprocessing.pool import ThreadPool

MYPY = False
if MYPY:  # Python 2.7 has no typing module
    from typing import Any, Callable, Dict, Iterator, List, Optional  # noqa: F401

_CONTEXT = "compile-only"
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include\b.*$", re.MULTILINE)
# Theano wants a capsule for each cuDNN handle, and does not look inside while it only generates code.
_CAPSULE = datetime.datetime_CAPI


@contextlib.contextmanager
def _pretend_context():
    # type: () -> Iterator[None]
    """Register a context with no device behind it: GPU variables cannot be declared without one."""
    from pygpu.gpuarray import GpuContext
    from theano.gpuarray import type as gpu_type

    attributes = {"kind": b"cuda", "cudnn_handle_param": _CAPSULE}
    gpu_type.reg_context(_CONTEXT, GpuContext.__new__(type("NoDevice", (GpuContext,), attributes)))
    try:
        yield
    finally:
        gpu_type._unreg_context(_CONTEXT)


def _array(ndim, dtype="float32"):
    # type: (int, str) -> Any
    from theano.gpuarray.type import GpuArrayType

    return GpuArrayType(dtype, (False,) * ndim, context_name=_CONTEXT)()


def _first_errors(log):
    # type: (str) -> str
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\berror\b|\bfatal\b|cannot find", line)]
    return "; ".join(line[:300] for line in (errors or lines)[:3])


def _choose(groups, group):
    # type: (Dict[str, Callable[[], List[Any]]], str) -> Callable[[], List[Any]]
    if group not in groups:
        raise ValueError("unknown group %r; choose from: %s" % (group, ", ".join(groups)))
    return groups[group]


# cuDNN: each group returns one graph node per C module.


def _cudnn_conv():
    # type: () -> List[Any]
    from theano import tensor
    from theano.gpuarray import dnn

    describe = dnn.GpuDnnConvDesc("valid").make_node(tensor.lvector())
    return [describe] + [
        op().make_node(_array(4), _array(4), _array(4), describe.outputs[0])
        for op in (dnn.GpuDnnConv, dnn.GpuDnnConvGradW, dnn.GpuDnnConvGradI)
    ]


def _cudnn_pool():
    # type: () -> List[Any]
    from theano import tensor
    from theano.gpuarray import dnn

    window = [tensor.lvector() for _ in range(3)]
    return [
        dnn.GpuDnnPool().make_node(_array(4), *window),
        dnn.GpuDnnPoolGrad().make_node(_array(4), _array(4), _array(4), *window),
    ]


def _cudnn_softmax():
    # type: () -> List[Any]
    from theano.gpuarray import dnn

    return [
        dnn.GpuDnnSoftmax("accurate", "channel").make_node(_array(4)),
        dnn.GpuDnnSoftmaxGrad("accurate", "channel").make_node(_array(4), _array(4)),
    ] + (
        # A classifier's sums and argmax go to cuDNN too, from version 6.
        [dnn.GpuDnnReduction("maximum", (1,), "float32", "float32", True).make_node(_array(2))]
        if dnn.version() >= 6000
        else []
    )


def _cudnn_batchnorm():
    # type: () -> List[Any]
    from theano.gpuarray import dnn

    x, a, b, c, d = [_array(4) for _ in range(5)]
    return [
        dnn.GpuDnnBatchNorm("spatial", running_averages=True).make_node(x, a, b, 1e-4, 0.1, c, d),
        dnn.GpuDnnBatchNormInference("spatial").make_node(x, a, b, c, d),
        dnn.GpuDnnBatchNormGrad("spatial").make_node(x, a, b, c, d),
    ]


def _cudnn_rnn():
    # type: () -> List[Any]
    from pygpu.gpuarray import dtype_to_typecode
    from theano.gpuarray import dnn

    # On cuDNN 9 this raises NotImplementedError, the very error that a user's RNNBlock gets.
    describe = dnn._RNNDescriptor(_CONTEXT)
    typecode = dtype_to_typecode("float32")
    desc, w = dnn.rnndesc_type(), _array(1)
    x, hx, cx, dy, dhy, dcy = [_array(3) for _ in range(6)]
    forward = dnn.GpuDnnRNNOp("lstm", "unidirectional").make_node(desc, w, x, hx, cx)
    reserve, y = forward.outputs[:2]
    return [
        dnn._DropoutDescriptor(_CONTEXT).make_node(0.5, 1, _CONTEXT),
        describe.make_node(8, 1, _CAPSULE, "linear", "unidirectional", "lstm", "float32"),
        dnn._RNNParamSize(_CONTEXT).make_node(_CAPSULE, (2, 4), typecode),
        dnn._RNNSplitParams("lstm").make_node(w, _CAPSULE, 0, (2, 4), typecode),
        forward,
        dnn.GpuDnnRNNGradInputs("lstm", True, True).make_node(desc, x, y, dy, dhy, dcy, w, hx, cx, reserve),
        dnn.GpuDnnRNNGradWeights().make_node(desc, x, hx, y, reserve, w),
    ]


CUDNN_GROUPS = OrderedDict(
    [
        ("conv", _cudnn_conv),
        ("pool", _cudnn_pool),
        ("softmax", _cudnn_softmax),
        ("batchnorm", _cudnn_batchnorm),
        ("rnn", _cudnn_rnn),
    ]
)  # type: Dict[str, Callable[[], List[Any]]]


def _linker(node):
    # type: (Any) -> Any
    """The linker that Theano makes for this node alone when it builds a function."""
    from theano import gof

    alone = node.clone_with_new_inputs([variable.type() for variable in node.inputs])
    return gof.CLinker().accept(gof.FunctionGraph(alone.inputs, alone.outputs))


def _one_source(sources):
    # type: (List[str]) -> str
    """Join sources that reuse names, so that the headers, which take most of the time, are parsed once."""
    includes = OrderedDict.fromkeys(line.strip() for text in sources for line in _INCLUDE.findall(text))
    lines = list(includes)
    for n, text in enumerate(sources):
        lines.append("namespace part%d {\n%s\n}" % (n, _INCLUDE.sub("", text)))
        # An op and its gradient share a guarded struct, which each namespace needs for itself.
        lines.extend("#undef " + guard for guard in re.findall(r"#ifndef (_PARAMS_\w+)", text))
    return "\n".join(lines) + "\n"


def _build_and_load(linkers, folder):
    # type: (List[Any], str) -> None
    from theano.gof.cmodule import GCC_compiler

    def merged(method):
        # type: (str) -> List[str]
        # Last first: ops on arrays search Python's prefix before dnn.include_path, and so must this check,
        # or it would miss a cudnn.h there that hides the adapter.
        items = [item for linker in reversed(linkers) for item in getattr(linker, method)()]
        return list(OrderedDict.fromkeys(items))

    source = _one_source([linker.get_dynamic_module().code() for linker in linkers])
    # Not merged(): flags repeat, as "--param" does. Every cuDNN op asks for the same ones.
    flags = linkers[-1].compile_args() + ["-O0", "-g0", "-fmax-errors=3"]
    # On failure Theano prints to stdout, which may carry a report, and leaves a listing in the temp folder.
    saved = sys.stdout, tempfile.tempdir
    with open(os.devnull, "w") as sink:
        sys.stdout, tempfile.tempdir = sink, folder
        try:
            GCC_compiler.compile_str(
                "check",
                source,
                location=folder,
                include_dirs=merged("header_dirs"),
                lib_dirs=merged("lib_dirs"),
                libs=merged("libraries"),
                preargs=flags,
                py_module=False,
            )
        except Exception as error:  # Theano raises the base class, with ". " for newlines
            log = str(error).replace(". ", "\n").replace(folder + os.sep, "")
            failure = _first_errors(log)  # type: Optional[str]
        else:
            failure = None
        finally:
            sys.stdout, tempfile.tempdir = saved
    if failure is not None:
        raise RuntimeError("Theano's cuDNN code does not compile: " + failure)
    # ctypes always adds RTLD_NOW, so a function that is declared but gone from the library fails here.
    ctypes.CDLL(os.path.join(folder, "check.so"))


def compile_cudnn(group):
    # type: (str) -> str
    """Compile and load the C modules of one of CUDNN_GROUPS, past the compile cache.

    Raises NotImplementedError where this cuDNN no longer has what the group needs.
    """
    make_nodes = _choose(CUDNN_GROUPS, group)
    from theano import config
    from theano.gpuarray import dnn

    if not dnn.dnn_present():
        raise RuntimeError("Theano cannot use cuDNN: " + _first_errors(dnn.dnn_present.msg))
    # The compile directory is known to allow execution, which the temp folder may not. Theano takes only
    # folders named tmp* for cache entries.
    folder = tempfile.mkdtemp(prefix="check-", dir=config.compiledir)
    try:
        with _pretend_context():
            linkers = [_linker(node) for node in make_nodes()]
            _build_and_load(linkers, folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return "%d modules compiled and loaded against cuDNN %d, not run" % (len(linkers), dnn.version())


# Kernels: each group returns CUDA sources that can be joined.


def _sources(*nodes):
    # type: (*Any) -> List[str]
    """Kernels reach NVRTC through a C string literal in which Theano leaves backslashes unescaped."""
    return [
        str(codecs.decode(kernel.code.replace("\n", "\\n").encode("ascii"), "unicode_escape"))
        for n, node in enumerate(nodes)
        for kernel in node.op.gpu_kernels(node, "node%d" % n)
    ]


def _kernels_elemwise():
    # type: () -> List[str]
    """Theano's expression and support code, in our loop: libgpuarray writes its own only on a device."""
    from theano import scalar
    from theano.gpuarray.elemwise import GpuElemwise
    from theano.tensor.nnet.sigm import scalar_sigmoid, scalar_softplus

    a, b = scalar.float32(), scalar.float32()
    activations = scalar.tanh(a) + scalar_sigmoid(b) * scalar_softplus(a) + scalar.maximum(a, b)
    arithmetic = scalar.switch(scalar.isnan(a), scalar.exp(b), scalar.log(a) / scalar.sqrt(b) ** a)
    op = GpuElemwise(scalar.Composite([a, b], [activations - arithmetic]))
    support, expression = op._generate_op_string(op.make_node(_array(1), _array(1)))
    return [
        '#include "cluda.h"\n%s\n'
        "KERNEL void elem(ga_size n, ga_float *a, ga_float *b, ga_float *out) {\n"
        "for (ga_size i = LDIM_0 * GID_0 + LID_0; i < n; i += LDIM_0 * GDIM_0) {\n"
        "ga_float i0 = a[i], i1 = b[i], o0;\n%s;\nout[i] = o0;\n}\n}\n" % (support, expression)
    ]


def _kernels_reduce():
    # type: () -> List[str]
    from theano import scalar
    from theano.gpuarray.elemwise import GpuCAReduceCuda

    return _sources(GpuCAReduceCuda(scalar.add, axis=(0,)).make_node(_array(1)))


def _kernels_softmax():
    # type: () -> List[str]
    from theano.gpuarray import nnet

    return _sources(nnet.GpuSoftmax().make_node(_array(2)))


def _kernels_pool():
    # type: () -> List[str]
    from theano.gpuarray import pool

    return _only_2d(
        _sources(
            pool.GpuPool(True).make_node(_array(4), (2, 2)),
            pool.GpuMaxPoolGrad(True).make_node(_array(4), _array(4), _array(4), (2, 2)),
        )
    )


def _only_2d(sources):
    # type: (List[str]) -> List[str]
    """The 3-D twins use no other CUDA feature, and take most of the time."""
    return [source for source in sources if not re.search(r"KERNEL void \w*3d", source)]


def _kernels_corrmm():
    # type: () -> List[str]
    from theano.gpuarray.blas import GpuCorrMM

    return _sources(GpuCorrMM().make_node(_array(4), _array(4)))


def _kernels_topk():
    # type: () -> List[str]
    from theano import tensor
    from theano.gpuarray.sort import GpuTopKOp

    # The third kernel is the second with a wider counter. All begin with the same helpers, which overload
    # atomicAdd, so they can stand only once. The loops unroll per bit, so int8 compiles fastest.
    small, large = _sources(GpuTopKOp(sorted=False).make_node(_array(1, "int8"), tensor.lscalar()))[:2]
    shared = os.path.commonprefix([small, large]).rindex("\n")  # noqa: RUF071 - text, not paths
    return [small, "#undef RADIX_BITS" + large[shared:]]


KERNEL_GROUPS = OrderedDict(
    [
        ("elemwise", _kernels_elemwise),
        ("reduce", _kernels_reduce),
        ("softmax", _kernels_softmax),
        ("pool", _kernels_pool),
        ("corrmm", _kernels_corrmm),
        ("topk", _kernels_topk),
    ]
)  # type: Dict[str, Callable[[], List[Any]]]


def _libgpuarray():
    # type: () -> str
    """The path of the libgpuarray that pygpu has loaded."""
    with open("/proc/self/maps") as maps:
        for line in maps:
            if "/libgpuarray.so" in line:
                return line.split(None, 5)[5].strip()
    raise RuntimeError("pygpu has not loaded libgpuarray")


def _cluda_header(library):
    # type: (str) -> bytes
    """cluda.h is not installed. The library holds it as a string, beside one for OpenCL."""
    with open(library, "rb") as binary:
        for header in re.findall(b"#ifndef CLUDA_H\n[^\0]*", binary.read()):
            if b"__syncthreads" in header:
                return bytes(header)
    raise RuntimeError("%s holds no cluda.h for CUDA" % library)


def _nvrtc(library):
    # type: (str) -> ctypes.CDLL
    """Search as libgpuarray does: its own folder, by RPATH, and then the system's."""
    beside = os.path.join(os.path.dirname(library), "libnvrtc.so")
    nvrtc = ctypes.CDLL(beside if os.path.exists(beside) else "libnvrtc.so")
    nvrtc.nvrtcGetErrorString.restype = ctypes.c_char_p
    return nvrtc


def _output(get_size, get, program):
    # type: (Any, Any, ctypes.c_void_p) -> str
    size = ctypes.c_size_t()
    get_size(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value + 1)
    get(program, text)
    return str(text.value.decode("ascii", "ignore"))


def _driver_objection(ptx):
    # type: (str) -> Optional[str]
    """NVRTC stops at PTX, and lets through warp instructions that the driver's assembler then refuses."""
    head = re.search(r"^\.version (\d+)\.(\d+)\s+\.target sm_(\d+)", ptx, re.MULTILINE)
    if head is None:
        return "NVRTC gave no PTX"
    major, minor, target = [int(number) for number in head.groups()]
    legacy = re.search(r"\b(vote|shfl)\.(?!sync)\w+", ptx)
    if legacy and target >= 70 and (major, minor) >= (6, 4):
        return "%s without .sync, which PTX %d.%d forbids from compute 7.0" % (legacy.group(), major, minor)
    return None


def _nvrtc_errors(nvrtc, source, header, target):
    # type: (ctypes.CDLL, str, bytes, str) -> Optional[str]
    program = ctypes.c_void_p()
    one, two = ctypes.c_char_p * 1, ctypes.c_char_p * 2
    text = source.encode("ascii")
    status = nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, None, 1, one(header), one(b"cluda.h"))
    if status:
        return str(nvrtc.nvrtcGetErrorString(status).decode("ascii"))
    try:
        status = nvrtc.nvrtcCompileProgram(program, 2, two(b"-arch", target.encode("ascii")))
        if status:
            log = _output(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program)
            return _first_errors(log or str(nvrtc.nvrtcGetErrorString(status).decode("ascii")))
        return _driver_objection(_output(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, program))
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def compile_kernels(group, architectures):
    # type: (str, List[str]) -> str
    """Compile the kernels of one of KERNEL_GROUPS with NVRTC, for capabilities such as "7.0" and "12.0"."""
    make_sources = _choose(KERNEL_GROUPS, group)
    if not architectures or not all(re.match(r"\d+\.\d$", name) for name in architectures):
        raise ValueError("expected compute capabilities such as 7.0, got %r" % (architectures,))
    with _pretend_context():
        sources = make_sources()
    source = "\n".join(sources)  # one program, since each costs NVRTC a start-up
    library = _libgpuarray()
    nvrtc, header = _nvrtc(library), _cluda_header(library)

    def attempt(architecture):
        # type: (str) -> Optional[str]
        return _nvrtc_errors(nvrtc, source, header, "compute_" + architecture.replace(".", ""))

    pool = ThreadPool(min(len(architectures), cpu_count()))
    try:
        outcomes = pool.map(attempt, architectures, 1)
    finally:
        pool.terminate()
    failed = OrderedDict((name, log) for name, log in zip(architectures, outcomes) if log is not None)
    if failed:
        first = next(iter(failed.values()))
        raise RuntimeError("%s does not compile for compute %s: %s" % (group, ", ".join(failed), first))
    count = "%d kernel%s" % (len(sources), "" if len(sources) == 1 else "s")
    return "%s compiled for compute %s, not run" % (count, ", ".join(architectures))
