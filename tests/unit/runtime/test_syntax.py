import ast
import re

import pytest

from dlstrata import paths

ON_PYTHON_3_ONLY = {"commands", "kit", "entry.py", "environment.py"}
FOR_PYTHON_2 = [
    path for path in (paths.IMAGES / "runtime").rglob("*.py") if not ON_PYTHON_3_ONLY & set(path.parts[-2:])
]


@pytest.mark.parametrize("path", FOR_PYTHON_2, ids=lambda path: path.name)
def test_the_formatter_left_nothing_that_python_2_refuses(path):
    """Only the full run has a Python 2.7, and ruff puts a comma after the last argument, starred or not."""
    text = path.read_text()
    for node in ast.walk(ast.parse(text)):
        assert not isinstance(node, ast.JoinedStr | ast.AnnAssign), node.lineno
        if isinstance(node, ast.Call):
            starred = any(isinstance(a, ast.Starred) for a in node.args) or any(
                not k.arg for k in node.keywords
            )
            assert not (starred and re.search(r",\s*\)$", ast.get_source_segment(text, node))), node.lineno
        if isinstance(node, ast.FunctionDef) and (last := node.args.kwarg or node.args.vararg):
            after = "".join(text.splitlines(keepends=True)[last.end_lineno - 1 :])[last.end_col_offset :]
            assert after.lstrip().startswith(")"), last.lineno
