import pytest

from dlstrata.project.readers import python


@pytest.mark.parametrize(
    ("old", "neutral"),
    [
        ("f = lambda(a, b): a", "f = get_lambda(a, b)"),
        ("range(3) + [1]", "numpy.arange(3) + [1]"),
        ("zip(a, b)[0]", "unzip(a, b)[0]"),
        ("len(map(f, a))", "maxlen(map(f, a))"),
    ],
)
def test_the_end_of_a_longer_name_is_no_sign_of_python_2(old, neutral):
    assert list(python.read("a.py", old).demands) == [("python", "<3")]
    assert list(python.read("a.py", neutral).demands) == []


@pytest.mark.parametrize(
    ("new", "neutral"),
    [
        ("zeros([size, *shape])", "[f(size, *shape)]"),
        ("x.reshape((-1, *shape))", "x.reshape (-1, *shape)"),
        ("a = (*shape, 1)", "a = f(*shape, k=1)"),
        ("first, *rest = x", "lambda first, *rest: x"),
        ("def f(a, *, b): pass", "def f(a, *b): pass"),
        ("y = x.T @ w", "class A:\n    @ property\n    def f(self): pass"),
    ],
)
def test_syntax_that_only_python_3_has(new, neutral):
    assert list(python.read("a.py", new).demands) == [("python", ">=3")]
    assert list(python.read("a.py", neutral).demands) == []
