"""Makes the C code of Theano 1.0.5 quicker to compile and to run.

Unlike a stack's `edits`, these changes are optional: a stack with another Theano builds without them.
"""

import os
import re
from typing import Dict, List, Tuple

from ..common import tree

_ROW = """      Inside inside({rows}, stride_w, w_offset * dilation_w - pad_wl, width);
      npy_intp image = (npy_intp)(c_im * height + h_pad) * width + w_offset * dilation_w - pad_wl;
      npy_intp row = (npy_intp)(c * height_col + h) * width_col;
""".format(rows="h_pad >= 0 && h_pad < height ? width_col : 0")
_COLUMNS = r"      for \(int w = 0; w < width_col; \+\+w\) \{[^}]*\s%s\[[^}]*\}"

# file -> (pattern, replacement, how often it must match)
_CHANGES: Dict[str, List[Tuple[str, str, int]]] = {
    # Elemwise orders a handful of loops in a std::vector, whose templates take a third of its compile time.
    "tensor/elemwise_cgen.py": [
        (
            r"std::vector<.*> (\S+_loops)\((\S+)\);\n(\s*)std::vector<.*::iterator",
            r"struct Loop { int first, second; } \1[\2];\n\3Loop *",
            1,
        ),
        (r"_loops\.begin\(\)", "_loops", 2),
        (
            r"// rbegin and rend.*\n\s*std::sort\(%\(ovar\)s_loops\.rbegin.*",
            "for (int a = 1; a < %(nnested)i; ++a)"
            " for (Loop *b = %(ovar)s_loops + a; b > %(ovar)s_loops && b[-1].first <= b->first; --b)"
            " { const Loop outer = *b; *b = b[-1]; b[-1] = outer; }",
            1,
        ),
        (r"std::vector<.*::reverse_iterator", "Loop *", 1),
        (r"_loops\.rbegin\(\)", "_loops + %(nnested)i", 1),
        (r"%\(ovar\)s_loops_rit->second\];\n.*", "(--%(ovar)s_loops_rit)->second];", 1),
    ],
    # The next two remove branches on the data, which the CPU mispredicts. sgn is ReLU's gradient.
    "scalar/basic.py": [
        (
            r"\(%\(x\)s > 0\) \? 1\. : \(\(%\(x\)s < 0\) \? -1\. : \(isnan\(%\(x\)s\) \? NAN : 0\.\)\);",
            "%(x)s != %(x)s ? NAN : (float)((%(x)s > 0) - (%(x)s < 0));",
            1,
        )
    ],
    "sandbox/rng_mrg.py": [
        (
            r"if \(\(?(y\d) < 0 (?:\|\||or) y\d >= (M\d)\)?\).*\n *y\d -= M\d;",
            r"\1 -= \2 & -(npy_int32)((npy_uint32)\1 >= (npy_uint32)\2);",
            6,
        ),
        (
            r"if \(x11 <= x21\) \{[^}]*\}\s*else\s*\{[^}]*\}",
            "sample_data[i] = (x11 - x21 + (M1 & -(npy_int32)(x11 <= x21))) * %(NORM)s;",
            1,
        ),
    ],
    "tensor/nnet/c_code/corr_gemm.c": [
        (r"\A", "{convolution.h}", 1),
        (
            _COLUMNS % r"else\s*data_col",
            _ROW + "      unfold(data_im + image, data_col + row, width_col, stride_w, inside);",
            1,
        ),
        (
            _COLUMNS % r"\+=\s*data_col",
            _ROW + "      fold(data_im + image, data_col + row, stride_w, inside);",
            1,
        ),
        (
            r"int max_threads = %\(omp_get_max_threads\)s;",
            "const double unfolded = (double)nChannels * kW * kH * topHeight * topWidth;\n"
            "    int max_threads = threads_for(batchSize, unfolded * %(n_bytes)d + PyArray_NBYTES(weight),"
            " unfolded * nFilters / numgroups);",
            1,
        ),
        (
            r"(?s)int blas_threads_saved =.*?int tid = %\(omp_get_thread_num\)s;",
            "EACH_SAMPLE(batchSize, max_threads, n, tid)",
            3,
        ),
        # g++ 7 cannot take a constant's address in a lambda.
        (r"const (\S+ (?:one_int|one|zero) = )", r"\1", 3),
        (r"\}\s*// Restore to previous blas threads\n.*", "END_EACH_SAMPLE", 3),
    ],
}


def apply(theano: str) -> None:
    """Apply the changes. A file gets all of its changes, or none."""
    for name, changes in _CHANGES.items():
        path = os.path.join(theano, name)
        text = _read(path) if os.path.isfile(path) else ""
        for pattern, replacement, count in changes:
            text, found = re.subn(pattern, replacement, text)
            if found != count:
                break
        else:
            header = _read(os.path.join(os.path.dirname(__file__), "convolution.h"))
            tree.write(path, text.replace("{convolution.h}", header))


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as stream:
        return stream.read()
