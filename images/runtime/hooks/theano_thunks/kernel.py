"""Writes the one kernel that runs any of a function's elementwise loops, as batch.h lists them in a table.

The table is a row of groups, each for the loops of one length. A group holds the number of blocks up to its
end, where the next group starts, that length, and its loops. A thread runs its group's loops for one element.

A loop holds its case and its number of axes in one word, and the sizes of all axes but the outermost. Then it
holds each array's address, in two words, and its strides. The innermost axis always comes first.
"""

from __future__ import absolute_import

from pygpu import gpuarray

from ... import MYPY

if MYPY:
    from typing import Any, List, Tuple  # noqa: F401

_MOST_CASES = 128  # NVRTC's time grows faster than the source.
_SOURCE = """#include "cluda.h"
struct Table { unsigned words[640 + 4]; };  // NEXT reads a little past a loop with few axes.
#define WORD(n) _table.words[_at + n]
#define INDEX(n, inner, outer) if (_axes > n) { outer = inner / WORD(n); inner -= outer * WORD(n); }
#define NEXT(type, name) \\
    type *name = (type *)(((ga_ulong)WORD(1) << 32 | WORD(0)) + (int)(_x * WORD(2) + \\
        (_axes > 1 ? _y * WORD(3) + _z * WORD(4) + _w * WORD(5) : 0))); \\
    _at += 2 + _axes;

KERNEL void loops(const Table _table) {
    unsigned _at = 0, _first = 0;
    while (GID_0 >= WORD(0)) { _first = WORD(0); _at = WORD(1); }
    const unsigned _element = (GID_0 - _first) * 256 + LID_0, _end = WORD(1);
    if (_element >= WORD(2)) return;
    for (_at += 3; _at < _end;) {
        const unsigned _case = WORD(0) >> 8, _axes = WORD(0) & 255;
        unsigned _x = _element, _y = 0, _z = 0, _w = 0;
        INDEX(1, _x, _y) INDEX(2, _y, _z) INDEX(3, _z, _w)
        _at += _axes;
        switch (_case) {
%s
        }
    }
}
"""


class Loop(list):  # type: ignore[type-arg]
    """An expression over arrays. gpu.cpp reads it as a list, whose fields it names."""

    def __init__(self, context, expression, names, dtypes, written, reads_it, preamble=""):
        # type: (Any, str, List[str], List[str], int, bool, str) -> None
        arrays = [(name, gpuarray.dtype_to_typecode(dtype)) for name, dtype in zip(names, dtypes)]
        list.__init__(self, [None, 0, None, (preamble, expression, arrays, written, int(reads_it))])
        self.context = context
        # A preamble's names could clash with another's, and a return would skip the other loops.
        is_plain = not preamble.strip() and "return" not in expression and "float16" not in dtypes
        self.case = _case(expression, list(zip(names, dtypes)), written, reads_it) if is_plain else ""


def _case(expression, arrays, written, reads_it):
    # type: (str, List[Tuple[str, str]], int, bool) -> str
    """Load, compute and store just as libgpuarray does, so that the compiler rounds alike."""
    lines = []
    for number, (name, dtype) in enumerate(arrays):
        kind = gpuarray.dtype_to_ctype(dtype)
        value = " = *_%s" % name if number != written or reads_it else ""
        lines.append("NEXT(%s, _%s) %s %s%s;" % (kind, name, kind, name, value))
    return "\n".join(lines + [expression + ";", "*_{0} = {0};".format(arrays[written][0])])


def share(loops, context):
    # type: (List[Loop], Any) -> None
    """Compile a kernel for these loops, and tell each one its case."""
    cases = sorted({loop.case for loop in loops} - {""})
    for start in range(0, len(cases), _MOST_CASES):
        numbers = {case: number for number, case in enumerate(cases[start : start + _MOST_CASES])}
        body = "\n".join("case %d: {\n%s\nbreak;\n}" % (numbers[case], case) for case in sorted(numbers))
        try:
            # libgpuarray only passes on an argument's address, so the table can stand in for a word.
            kernel = gpuarray.GpuKernel(_SOURCE % body, "loops", ["uint32"], context=context)
        except gpuarray.GpuArrayException:
            continue  # Each loop runs alone, and the one at fault reports its error.
        for loop in loops:
            if loop.case in numbers:
                loop[:2] = kernel, numbers[loop.case]
