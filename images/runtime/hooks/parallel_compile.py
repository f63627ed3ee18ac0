"""Compiles all of a Theano function's C modules in parallel, as soon as the first one is missing.

Theano still asks for each module in turn, and gets ours only if the command is exactly the same. A module
that fails here is compiled again by Theano, which reports the error.
"""

from __future__ import absolute_import

import threading
from contextlib import contextmanager

from .. import MYPY
from . import theano_thunks
from .compiler_pool import Compilers

if MYPY:
    from typing import Any, Iterator, List, Optional, Tuple  # noqa: F401


class _State(threading.local):
    def __init__(self):
        # type: () -> None
        self.unseen = []  # type: List[Any]
        self.compilers = None  # type: Optional[Compilers]
        self.looking = False

    @contextmanager
    def working(self, compiledir):
        # type: (str) -> Iterator[Compilers]
        """Yield the compiler pool. Calls can nest, since scan links a function inside a function."""
        outer = self.compilers
        compilers = self.compilers = outer or Compilers(compiledir)
        try:
            yield compilers
        finally:
            self.compilers = outer
            if not outer:
                compilers.close()


def install(theano):
    # type: (Any) -> None
    gof, state = theano.gof, _State()
    make_all, run = gof.vm.VM_Linker.make_all, gof.cmodule.output_subprocess_Popen

    def make_all_ahead(linker, *arguments, **options):
        # type: (Any, *Any, **Any) -> Any
        if linker.c_thunks is not False:
            state.unseen.append(linker)
        try:
            with state.working(theano.config.compiledir):
                return make_all(linker, *arguments, **options)
        finally:
            state.unseen = [other for other in state.unseen if other is not linker]

    def run_or_collect(command, **options):
        # type: (List[str], **Any) -> Tuple[bytes, bytes, int]
        with state.working(theano.config.compiledir) as compilers:
            if not options and compilers.add(command):
                if state.looking:
                    return b"", b"", 0
                state.looking = True
                try:
                    while state.unseen:
                        _look_ahead(gof, state.unseen.pop(), compilers)
                finally:
                    state.looking = False
                warnings = compilers.collect(command)
                if warnings is not None:
                    return b"", warnings, 0
        result = run(command, **options)  # type: Tuple[bytes, bytes, int]
        return result

    gof.vm.VM_Linker.make_all, gof.cmodule.output_subprocess_Popen = make_all_ahead, run_or_collect


def _look_ahead(gof, linker, compilers):
    # type: (Any, Any, Compilers) -> None
    cache = gof.cc.get_module_cache()
    for node in linker.schedule(linker.fgraph):
        # Users' own ops are skipped, since asking twice for their code may have side effects.
        owner = next(kind for kind in type(node.op).__mro__ if "make_thunk" in vars(kind))
        if owner is not gof.Op or not type(node.op).__module__.startswith("theano."):
            continue
        try:
            if theano_thunks.recipe(node):
                continue
            single = gof.CLinker().accept(gof.FunctionGraph(node.inputs, node.outputs), no_recycling=[])
            key = single.cmodule_key()
            if key is None or key in cache.entry_from_key:
                continue
            source = single.get_src_code()
            if gof.cmodule.get_module_hash(source, key) not in cache.module_hash_to_key_data:
                single.c_compiler().compile_str(
                    single.get_dynamic_module().code_hash,
                    source,
                    compilers.folder(),
                    single.header_dirs(),
                    single.lib_dirs(),
                    single.libraries(),
                    single.compile_args(),
                    py_module=False,
                )
        except Exception:  # Usually the op has no C code.
            continue
