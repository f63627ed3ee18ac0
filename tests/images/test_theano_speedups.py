"""What makes Theano quicker must leave its numbers and its errors alone. benchmarks/ measures the gain."""

import json
import os

import pytest

UNWARMED = ("theano-cpu", "python", "/samples/unwarmed.py")


def counts(done):
    return json.loads(done.expect(0).out.splitlines()[-1])


def test_the_rewritten_c_code_agrees_with_theanos_python_code(containers, image):
    errors = containers.run(image, "theano-cpu", "python", "/samples/rewritten.py").expect(0).json
    assert len(errors) == 22
    assert {name: error for name, error in errors.items() if not error < 1e-5} == {}
    assert errors["float64, 3 threads"] < 1e-12


def test_the_convolution_still_compiles_as_cpp98(containers, image):
    code = (
        "import numpy as np, theano.tensor as T; x, w = T.ftensor4(), T.ftensor4()\n"
        "ones = {x: np.ones((2, 1, 5, 5), 'f'), w: np.ones((1, 1, 3, 3), 'f')}\n"
        "print(T.nnet.conv2d(x, w).eval(ones).sum())"
    )
    flags = {"THEANO_FLAGS": "gcc.cxxflags=-std=c++98"}
    done = containers.run(image, "theano-cpu", "python", "-c", code, environment=flags)
    assert float(done.expect(0).out) == 2 * 9 * 9


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core")
def test_missing_modules_compile_side_by_side_over_precompiled_headers(containers, image, tmp_path):
    options = {"mounts": {"/var/cache/dlstrata": tmp_path}, "environment": {"OMP_NUM_THREADS": "2"}}
    done = containers.run(image, *UNWARMED, **options)
    assert counts(done) == {"ahead": 12, "by_theano": 0, "at_once": 2}
    assert any(line.startswith("! ") and line.endswith("Python.h.gch") for line in done.out.splitlines())
    assert list(tmp_path.rglob("tmp-ahead*")) == []
    assert counts(containers.run(image, *UNWARMED, **options)) == {"ahead": 0, "by_theano": 0, "at_once": 0}


def test_little_memory_means_one_compiler(containers, image):
    done = containers.run(image, *UNWARMED, mem_limit="900m")
    assert counts(done) == {"ahead": 12, "by_theano": 0, "at_once": 1}


def test_what_fails_ahead_is_compiled_by_theano(containers, image):
    assert counts(containers.run(image, *UNWARMED, "sabotage"))["by_theano"] == 12


def test_a_users_broken_op_gets_theanos_own_error(containers, image):
    done = containers.run(image, *UNWARMED, "broken")
    done.expect(1, "Compilation failed", "not_declared_anywhere")
