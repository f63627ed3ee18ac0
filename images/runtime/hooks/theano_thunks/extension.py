"""Compiles this folder's C++ into Theano's cache, and makes thunks from it."""

from __future__ import absolute_import

import functools
import hashlib
import os
import shutil
import tempfile

import theano
from theano.gof import cmodule

from ... import MYPY
from ...process import cache

if MYPY:
    from typing import Any, Callable, Dict, List  # noqa: F401

_HERE = os.path.dirname(os.path.abspath(__file__))
# Integers wrap as NumPy's do. With no -march, the module runs wherever its cache is taken.
_FLAGS = ["-O2", "-g0", "-fPIC", "-std=c++11", "-fwrapv", "-fno-strict-aliasing", "-DNDEBUG"]
_loaded = {}  # type: Dict[str, Any]


class Recipe(object):
    """How one of our functions computes a node."""

    def __init__(self, module, function, code, extra=None):
        # type: (str, str, List[int], Any) -> None
        self.module, self.function, self.code, self.extra = module, function, code, extra

    def thunk(self, node, storage_map, compute_map, theanos, lazy=False):
        # type: (Any, Any, Any, Callable[[], Any], bool) -> Any
        inputs, outputs = ([storage_map[one] for one in side] for side in (node.inputs, node.outputs))
        computed = [compute_map[one] for one in node.outputs]
        module, code = load(self.module), [int(number) for number in self.code]
        make = module.make_lazy if lazy else module.make
        function = make(self.function, code, self.extra, inputs, outputs, computed, theanos)
        thunk = functools.partial(function)  # Unlike the function, it can have attributes.
        vars(thunk).update(inputs=inputs, outputs=outputs, lazy=lazy, recipe=self)
        if not lazy:
            vars(thunk)["cthunk"] = module.for_c(function)
        return thunk


def load(name):
    # type: (str) -> Any
    if name not in _loaded:
        digest = hashlib.sha256()
        for file in sorted(os.listdir(_HERE)):
            if file.endswith((".h", ".cpp")):
                with open(os.path.join(_HERE, file), "rb") as stream:
                    digest.update(stream.read())
        folder = os.path.join(theano.config.compiledir, "%s_%s_ext" % (name, digest.hexdigest()[:16]))
        if not os.path.exists(folder + "/thunks.so"):
            _compile(name, folder)
        _loaded[name] = cmodule.dlimport(folder + "/thunks.so")
    return _loaded[name]


def _compile(name, folder):
    # type: (str, str) -> None
    headers, folders, libraries = [_HERE], [], []
    if name == "gpu":
        array = theano.gpuarray.GpuArrayType("float32", ())
        headers, folders, libraries = headers + array.c_header_dirs(), array.c_lib_dirs(), array.c_libraries()
    scratch = tempfile.mkdtemp(prefix=cache.SCRATCH, dir=theano.config.compiledir)
    try:
        source = '#include "%s.cpp"\n' % name
        cmodule.GCC_compiler.compile_str(
            "thunks", source, scratch, headers, folders, libraries, _FLAGS, py_module=False
        )
        open(scratch + "/__init__.py", "w").close()
        if not os.path.exists(folder + "/thunks.so"):
            shutil.rmtree(folder, ignore_errors=True)  # It may link to an image that is gone.
            os.rename(scratch, folder)
    except OSError:
        if not os.path.exists(folder + "/thunks.so"):  # Otherwise a job that shares the folder was quicker.
            raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
