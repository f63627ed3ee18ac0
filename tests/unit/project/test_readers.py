"""Seeded properties of the readers: how a file was saved changes nothing, and no file crashes them."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runtime.devices.settings import parse_theanorc
from support import projects
from support.saved import SAVED_AS

from dlstrata import files
from dlstrata.project.facts import Facts
from dlstrata.project.readers import (
    conda_env,
    notebook,
    python,
    readme,
    requirements,
    setup_py,
    specs,
    theanorc,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
NOISE = [
    "tf.contrib.x",
    "import torch",
    "print 'x'",
    "xrange(3)",
    "`a`",
    '"',
    "'",
    "#",
    "\\",
    "é",
    " ",
    ";",
    "f'",
]
noise = st.lists(st.sampled_from(NOISE), max_size=6).map("".join)
saved = st.sampled_from(list(SAVED_AS.values()))
PIECES = [
    *NOISE,
    "\n",
    "\t",
    "from ",
    "import ",
    "keras",
    " as ",
    ".",
    ",",
    "(",
    ")",
    "[",
    "]",
    "=",
    "==",
    ":",
]
PIECES += [
    "- ",
    "dependencies:",
    "pip",
    " install ",
    "1.0",
    "*",
    "@",
    "git+https://h/",
    ".whl",
    "install_requires",
]
soup = st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | st.binary().map(files.decode)
pins = st.dictionaries(
    st.from_regex(r"x[a-z]{1,8}", fullmatch=True),
    st.from_regex(r"[1-9]\.[0-9]\.[0-9]", fullmatch=True),
    max_size=8,
)


@seeded
@given(st.lists(noise, max_size=8), saved)
def test_comments_and_strings_mean_nothing_and_lines_hold(texts, save):
    lines = [
        form for text in texts for form in (f"# {text}", f"a = {text!r}", f'"""\n{json.dumps(text)} """')
    ]
    before = "\n".join(["import tensorflow as tf", *lines, ""])
    source = python.read("a.py", files.decode(save(before + "tf.Session()\n")))
    assert [one.name for one in source.imports] == ["tensorflow"]
    assert {demand: place.line for demand, place in source.demands.items() if demand[0] != "python"} == {
        ("tensorflow", "<2.0"): before.count("\n") + 1
    }


def declared_by(reader):
    def read(path, text):
        reader.read(path, text, facts := Facts())
        return facts.declared

    return read


def listed(path, text):
    return requirements.listing(path, text).honoured


conda, setup = declared_by(conda_env.READER), declared_by(setup_py.READER)


@seeded
@given(pins, saved, noise, st.sampled_from([str.upper, str.lower]))
def test_every_listing_gives_the_same_pins(pinned, save, comment, case):
    def read(reader, head, form):
        text = head + "".join(
            form.format(case(name), version) + f"  # {comment}\n" for name, version in pinned.items()
        )
        return {one.name: one.specifier for one in reader("file", files.decode(save(text)))}

    expected = {name: f"=={version}" for name, version in pinned.items()}
    assert read(listed, "--index-url x\n", "{} == {}") == expected
    assert read(listed, "", "{}=={} \\\n --hash=sha256:00") == expected
    assert read(listed, "# platform: win-64\n", "{}={}=py36_vc14_0") == expected
    assert read(listed, "", "{}    {}    py36_0") == expected
    assert read(conda, "dependencies:\n", "- defaults::{}={}=py36h8d_1") == expected
    assert read(conda, "dependencies:\n- pip:\n", "  - {}=={}") == expected
    assert read(setup, "setup(install_requires=[\n", "'{}=={}',") == expected


@seeded
@given(soup)
def test_no_text_crashes_a_reader(text):
    assert all(0 < one.line <= text.count("\n") + 1 for one in python.read("a.py", text).imports)
    found = listed("f", text) + setup("f", text) + declared_by(readme.READER)("f", text)
    with suppress(ValueError):
        found += conda("f", text)
    assert all(one.name for one in found)
    portable = theanorc.read(text)
    assert theanorc.read(portable.text()).settings.keys() == portable.settings.keys()
    read = notebook.read(projects.notebook(text))
    assert len(read.code) == len(read.numbers)


@seeded
@given(
    st.lists(
        st.sampled_from(["%matplotlib inline", "!echo `date` <> x", "x = !ls", "np.dot?", "%%sh\nprint x"])
    ),
    saved,
)
def test_magics_are_no_python(cells, save):
    read = notebook.read(files.decode(save(projects.notebook(*cells, "%%time\nimport theano"))))
    source = python.read("a.ipynb", "\n".join(read.code), read.numbers)
    assert ([one.name for one in source.imports], source.demands) == (["theano"], {})


WINDOWS = r"""[Global]
floatx = float32
device = gpu
  optimizer_including = cudnn  ; déjà vu
[lib]
cnmem = 0.8
[nvcc]
flags = -LC:\Anaconda\libs
flags = --cl-version=2013
compiler_bindir = C:\Program Files (x86)\Microsoft Visual Studio 12.0\VC\bin
[blas]
ldflags = -LC:/toolkits/openblas/bin -lopenblas
"""


@seeded
@given(saved)
def test_a_windows_theanorc_keeps_what_is_portable(save):
    portable = theanorc.read(files.decode(save(WINDOWS)))
    assert portable.settings == {
        "floatX": "float32",
        "device": "cuda",
        "optimizer_including": "cudnn",
        "gpuarray.preallocate": "0.8",
    }
    dropped = [change.split()[3].rstrip(",") for change in portable.changes if "dropped" in change]
    assert dropped == ["nvcc.flags", "nvcc.flags", "nvcc.compiler_bindir", "blas.ldflags"]


def test_the_host_and_the_image_agree_on_continuation_lines():
    text = "[global]\noptimizer_excluding =\n    fusion\n    inplace\n  mode = FAST_RUN\n"
    expected = {"optimizer_excluding": "fusion inplace", "mode": "FAST_RUN"}
    assert theanorc.read(text).settings == parse_theanorc(text, "f") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Keras=2.2", ("keras", "==2.2.*")),
        ("keras=2.2.4", ("keras", "==2.2.4")),
        ("conda-forge::keras >=1,<2", ("keras", "<2,>=1")),
        ("keras[version='>=2']", ("keras", ">=2")),
        ("keras 1.2|2.0", ("keras", "")),
        ("see the wiki", None),
        ("-r other.txt", None),
    ],
)
def test_conda_specs(text, expected):
    found = specs.conda(text, "f", 1)
    assert (found and (found.name, found.specifier)) == expected
