"""What each kind of project file declares. Each is shown as `line requirement`, with ? if optional."""

import json

import pytest
from support.projects import notebook, write
from support.saved import SAVED_AS

from dlstrata.project import walk
from dlstrata.project.readers import includes, tables
from dlstrata.project.scan import scan

TF = "https://storage.googleapis.com/tensorflow/linux/gpu/tensorflow_gpu-0.12.1-cp27-none-linux_x86_64.whl"
CNTK = "https://cntk.ai/PythonWheel/GPU/cntk-2.0rc1-cp35-cp35m-linux_x86_64.whl"
GIT = "https://example.invalid/a/b.git"


def shown(declared):
    return [
        f"{one.evidence.line} {one.name}"
        + (f"[{','.join(one.extras)}]" if one.extras else "")
        + one.specifier
        + (f" @ {one.origin}" if one.origin else "")
        + (f"; {one.marker}" if one.marker else "")
        + ("?" if one.only_if_used else "")
        for one in declared
    ]


def test_a_version_in_full_width_digits(tmp_path):
    files = {"Dockerfile": "FROM python:3.\uff16", "runtime.txt": "python-2.\uff17"}
    assert sorted(shown(scan(write(tmp_path, files)).declared)) == ["1 python==2.7.*", "1 python==3.6.*"]


FILES = [
    (
        "requirements.txt",
        f"""a[y,x]==2.4; python_version >= "3"
b==1; python_version == "3.7"  # a comment
c; sys_platform == "win32"
d==1 \\
  --hash=sha256:00
e[z] @ git+{GIT}@v1 ; python_version < "3"
-e git+{GIT}#egg=f[z]
-e .
{TF}
""",
        [
            '1 a[x,y]==2.4; python_version >= "3"',
            '2 b==1; python_version == "3.7"',
            "4 d==1",
            f'6 e[z] @ {GIT}@v1; python_version < "3"',
            f"7 f[z] @ {GIT}@HEAD",
            "9 tensorflow==0.12.1",
            "9 python==2.7.*",
        ],
    ),
    *(
        (name, "a\n", ["1 a"])
        for name in ("reqs.txt", "pip-requirements", "REQUIREMENTS", "requirements.pip")
    ),
    ("requirements/base.txt", "a\n", ["1 a"]),
    ("requirements/test.txt", "a\n", ["1 a?"]),
    ("freqs.txt", "a\n", []),
    ("requirements.txt", "Package Version\n------- -------\na       1.0.1\n", ["3 a==1.0.1"]),
    (
        "Pipfile",
        f"""[dev-packages]
a = "*"
[packages]
a = "==1.0"
"B.c" = {{version = ">=2", extras = ["x"], markers = "python_version < '3'"}}
d = {{git = "{GIT}", ref = "v1", editable = true}}
e = {{version = "*", sys_platform = "== 'win32'"}}
e1839a8 = {{path = ".", editable = true}}
[requires]
python_version = "3.6"
""",
        ["4 a==1.0", '5 b-c[x]>=2; python_version < "3"', f"6 d @ {GIT}@v1", "2 a?", "10 python==3.6.*"],
    ),
    (
        "pyproject.toml",
        """[build-system]
requires = ["cython"]
[project]
requires-python = ">=3.6"
dependencies = [
  "a[x]>=1",
]
[project.optional-dependencies]
plots = ["b"]
""",
        ["4 python>=3.6", "6 a[x]>=1", "9 b?", "2 cython?"],
    ),
    (
        "pyproject.toml",
        f"""[tool.poetry.dependencies]
python = "^3.6"
a = "~1.2"
b = [{{version = "1.0", python = "<3"}}, {{version = "2.0", python = ">=3"}}]
c = {{version = "*", optional = true}}
d = {{git = "{GIT}", tag = "v1"}}
[tool.poetry.dev-dependencies]
e = "*"
[tool.poetry.group.x.dependencies]
f = "*"
""",
        [
            "2 python<4,>=3.6",
            "3 a<1.3,>=1.2",
            '4 b==1.0; python_version < "3"',
            '4 b==2.0; python_version >= "3"',
            "5 c?",
            f"6 d @ {GIT}@v1",
            "8 e?",
            "10 f?",
        ],
    ),
    (
        "setup.cfg",
        """[options]
python_requires = >=3.5.*
install_requires =
    a>=1  # why
    b; python_version < "3"
setup_requires = c; d
[options.extras_require]
plots = e
""",
        ["2 python>=3.5", "4 a>=1", '5 b; python_version < "3"', "6 c", "6 d", "8 e?"],
    ),
    (
        "setup.py",
        """BASE = ["a>=1"]
if old:
    BASE.append("b")
print "building"
if __name__ == "__main__":
    options = dict(version="1", install_requires=BASE + ["c"], python_requires="<3")
    setup(setup_requires="d", extras_require={"x": ["e"], ":python_version<'3'": ["f"]}, **options)
""",
        ["1 a>=1", "3 b?", "6 c", "6 python<3", "7 d", "7 e?", '7 f; python_version < "3"'],
    ),
    ("setup.py", "exec 'x'\nsetup(install_requires=['a'])\n", ["2 a"]),
    ("setup.py", "a = b\nb = a + ['c']\nsetup(install_requires=a)\n", ["2 c"]),
    (
        "gpu.yaml",
        "name: x\ndependencies:\n- python=2.7.15\n- _mutex=0.1=main\n- pip:\n  - a[x]==1\n",
        ["3 python==2.7.*?", "6 a[x]==1"],
    ),
    ("meta/main.yml", "galaxy_info: {}\ndependencies:\n- python\n", []),
    ("Chart.yml", "name: x\ndependencies:\n- name: redis\n", []),
    ("config.yml", "dependencies: [python\n", []),
    (
        "spec-file.txt",
        "@EXPLICIT\nhttps://example.invalid/linux-64/scikit-learn-0.20.3-py36_0.tar.bz2#00ff\n",
        ["2 scikit-learn==0.20.3?"],
    ),
    ("species.txt", "cat\ndog\n", []),
    (
        "docker/gpu.Dockerfile",
        f"""ARG TAG=3.6.8
from --platform=linux/amd64 python:${{TAG}}-slim AS base
ENV PIP="python3 -m pip --no-cache-dir install" \\
    V=1.0
ENV W 2.0
RUN $PIP -U a==$V \\
    # a comment

    "b>=${{W}}" && \\
    conda install -y -c forge c=1.2.3 > /dev/null 2>&1
RUN ["/bin/bash", "-c", "pip3 install d"]
RUN echo "pip install e"; pip install {CNTK}
CMD pip install f
""",
        [
            "2 python==3.6.*",
            "6 a==1.0",
            "6 b>=2.0",
            "10 c==1.2.3?",
            "11 d",
            "12 cntk==2.0",
            "12 python==3.5.*",
        ],
    ),
    ("runtime.txt", "python-3.6.4\n", ["1 python==3.6.*"]),
    ("runtime.txt", "2.5 seconds\n", []),
    (".python-version", "2.7.15\n3.6.1\n", ["1 python==2.7.*"]),
    (".python-version", "anaconda3-5.2.0\n", ["1 python==3.*"]),
    ("go.sh", "V=1.0\n# pip install a\nsudo -H pip install b==$V\n", ["3 b==1.0?"]),
    (
        "README.md",
        f"Run `pip install a<2 'b[x]>=1'`.\n\n"
        f"    pip3 install c \\\n      git+{GIT}@v1#egg=d\npip install e and go.\n",
        ["1 a<2?", "1 b[x]>=1?", "3 c?", f"3 d @ {GIT}@v1?", "5 e?"],
    ),
    ("README.md", f"export URL={TF}\n", ["1 tensorflow==0.12.1?", "1 python==2.7.*?"]),
    (
        "README.md",
        f"{TF}\n{TF.replace('cp27', 'cp35')}\n",
        ["1 tensorflow==0.12.1?", "2 tensorflow==0.12.1?"],
    ),
    ("README.md", "conda create -n x python=3.5 a\n", ["1 python==3.5.*?", "1 a?"]),
]


@pytest.mark.parametrize(("name", "text", "expected"), FILES, ids=[row[0] for row in FILES])
def test_what_a_file_declares_however_it_was_saved(tmp_path, name, text, expected):
    for how, save in SAVED_AS.items():
        for case in (str, str.upper, str.lower):
            facts = scan(write(tmp_path / how / case.__name__, {case(name): save(text)}))
            assert (shown(facts.declared), facts.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("python:2", "python==2.*"),
        ("tensorflow/tensorflow:1.4.0-gpu-py3", "tensorflow==1.4.0 python==3.*"),
        ("gcr.io/tensorflow/tensorflow:1.4.0-devel-gpu", "tensorflow==1.4.0 python==2.7.*"),
        ("tensorflow/tensorflow:2.3.0@sha256:00", "tensorflow==2.3.0"),
        ("tensorflow/tensorflow:latest-gpu", ""),
        ("floydhub/tensorflow:1.4.0-gpu.cuda8cudnn6-py3_aws.14", "tensorflow==1.4.0 python==3.*"),
        ("floydhub/theano:0.9.0-py2.6", "theano==0.9.0 python==2.*"),
        ("microsoft/cntk:2.1-gpu-python3.5-cuda8.0", "cntk==2.1.* python==3.5.*"),
        ("nvidia/tensorflow:19.10-py3", "python==3.*"),
        ("ufoym/deepo:keras-py36", "python==3.6.*"),
        ("continuumio/miniconda", "python==2.7.*"),
        ("nvidia/cuda:9.0-cudnn7-devel", ""),
        ("python:$UNSET", ""),
    ],
)
def test_a_base_image(tmp_path, image, expected):
    facts = scan(write(tmp_path, {"Dockerfile": f"FROM {image}"}))
    assert " ".join(one.name + one.specifier for one in facts.declared) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- Python 2.7", "python==2.7.*"),
        ("1. **Python** 3.6.5", "python==3.6.*"),
        ("- Python3", "python==3.*"),
        ("* Tensorflow 0.12.1", "tensorflow==0.12.1"),
        ("TensorFlow >= 1.4", "tensorflow>=1.4"),
        ("- tensorflow-gpu>=1.4, <2", "tensorflow>=1.4,<2"),
        ("- [TensorFlow r1.0](https://example.invalid/r2.0)", "tensorflow==1.0.*"),
        ("- [Keras](https://example.invalid) (2.0.8)", "keras==2.0.8"),
        ("- TensorFlow 1.x", "tensorflow==1.*"),
        ("- NumPy 1.13+", "numpy>=1.13"),
        ("| SciPy | 0.19 |", "scipy==0.19.*"),
        ("Requires PyMC3 3.1 or later.", "pymc3>=3.1"),
        ("It was tested with Keras 1.2.2 and Theano 0.9.", "keras==1.2.2 theano==0.9.*"),
        ("- Python 3\n- Python 3.6", "python==3.* python==3.6.*"),
        ("- Python 2.7 or Python 3.3+\n- CNTK v2.1", "cntk==2.1.*"),
        ("Make sure you have Python 3.4+ installed.", "python>=3.4"),
        ("TensorFlow 1.0 has a new library that may do this one day.", ""),
        ("- Python 2.7/3.5", ""),
        ("- Python 2.7+ or 3.x", ""),
        ("- TensorFlow 1.4 - 1.8", ""),
        ("- Keras 1.2\n- Keras 2.0", ""),
        ("pip install tensorflow-gpu==1.2\npip install tensorflow==2.2", ""),
        ("It does not work with TensorFlow 2.0", ""),
        ("- [ ] Port to TensorFlow 2.0", ""),
        ("A friend has ported this to Keras 2.1", ""),
        ("- python3 train.py\n- python 2_train.py\n- python 3.py", ""),
        ("| Keras | 0.95% |\n| Theano | 12.5 |", ""),
        ("- opencv-python 3.4\n- pandas 0.20", ""),
    ],
)
def test_versions_in_a_readmes_words(tmp_path, text, expected):
    facts = scan(write(tmp_path, {"README.md": text}))
    assert " ".join(one.name + one.specifier for one in facts.declared) == expected
    assert all(one.only_if_used for one in facts.declared)


@pytest.mark.parametrize(
    ("range_", "expected"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0", ">=0,<1"),
        ("~1", ">=1,<2"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~=1.2", "~=1.2"),
        ("1.2.*", "==1.2.*"),
        (">= 1.2, < 1.5", ">=1.2,<1.5"),
        ("~2.7 || ^3.5", ""),
    ],
)
def test_poetrys_ranges(range_, expected):
    assert tables.specifier(range_) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("apt.txt", "ffmpeg\n# no\nlibc6:amd64=2.27 g++\n", ["1 ffmpeg", "3 libc6", "3 g++"]),
        ("Aptfile", "graphviz/stable\n", ["1 graphviz"]),
        (
            "Dockerfile",
            "RUN apt-get update && A=b apt-get -y -o x=y install --no-install-recommends ffmpeg $X ./a.deb\n"
            "RUN apt install lib-a=1.0 'b;c' && rm -rf lists",
            ["1 ffmpeg?", "2 lib-a?"],
        ),
        ("README.md", "Do sudo apt-get install graphviz and then wait.", ["1 graphviz?"]),
        ("a.ipynb", json.dumps(json.loads(notebook("!apt-get -qq install -y xvfb"))), ["1 xvfb?"]),
    ],
)
def test_system_packages(tmp_path, name, text, expected):
    facts = scan(write(tmp_path, {name: text}))
    assert (shown(facts.system), facts.declared, facts.warnings) == (expected, [], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "\nhttps://me:secret@example.invalid/a.tar.gz?token=secret"),
        ("requirements.txt", "\na @ https://example.invalid/a.tar.gz"),
        ("requirements.txt", "\na@file:///tmp/build/a"),
        ("requirements.txt", "\na-1.0.tar.gz"),
        ("requirements.txt", f"\ngit+{GIT}#egg=a&subdirectory=b"),
        ("requirements.txt", "\n--index-url https://example.invalid"),
        ("requirements.txt", "\n-e ./vendor/a"),
        ("requirements.txt", "\nsee the wiki\nand ask me"),
        ("requirements.txt", "\n-r missing.txt"),
        ("requirements.txt", "\n-r https://example.invalid/a.txt"),
        ("Pipfile", '[packages]\na = {file = "https://example.invalid/a.zip"}'),
        ("environment.yml", "dependencies:\n- pip: [a @ https://example.invalid/a.zip]"),
        ("setup.py", "\nsetup(install_requires=compute())"),
        ("Dockerfile", "\nRUN pip install /tmp/a-1.0-py3-none-any.whl"),
        ("Dockerfile", "\nRUN pip install -r missing.txt"),
        ("apt.txt", "\n--allow-unauthenticated"),
    ],
)
def test_a_line_that_is_not_honoured_is_named(tmp_path, name, text):
    facts = scan(write(tmp_path, {name: text}))
    (warning,) = facts.warnings
    assert f"{name}:2 (" in warning and "secret" not in warning
    assert [one for one in facts.declared if not one.refusal] == facts.system == []


def test_a_range_that_is_not_valid_leaves_the_name_and_a_warning(tmp_path):
    facts = scan(write(tmp_path, {"requirements.txt": "a>=1 or so"}))
    assert shown(facts.declared) == ["1 a"] and "requirements.txt:1 (a>=1 or so)" in facts.warnings[0]


@pytest.mark.parametrize(
    "name", ["Pipfile", "Pipfile.lock", "pyproject.toml", "setup.cfg", "environment.yml"]
)
@pytest.mark.parametrize("text", ["{", "a = " + "[" * 5_000, "[" * 5_000], ids=["open", "value", "deep"])
def test_a_broken_file_is_named(tmp_path, name, text):
    assert scan(write(tmp_path, {name: f"{{\n{text}"})).warnings[0].startswith(f"Not read: {name} (")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "-r d/x", "d/x": "a\n--requirement=y.list", "d/y.list": "b\n-rx"}, "a b"),
        ({"requirements.txt": "a\n-c pin-requirements.txt", "pin-requirements.txt": "b"}, "b? a"),
        (
            {"requirements-dev.txt": "-r requirements.txt\n-r x\nc", "requirements.txt": "a", "x": "b"},
            "c? a b?",
        ),
        ({"requirements-dev.txt": "-r x", "requirements.txt": "-r ./x", "x": "a"}, "a"),
        ({"env.yml": "dependencies:\n- pip:\n  - -r file:x", "x": "a"}, "a"),
        ({"setup.cfg": "[options]\ninstall_requires = file: x", "x": "a"}, "a"),
        ({"d/Dockerfile": "COPY d/x /tmp/y\nRUN pip install -r /tmp/y", "d/x": "a"}, "a"),
        ({"Dockerfile": "COPY . /app\nRUN pip install -Ur /app/d/x", "d/x": "a"}, "a"),
        ({"README.md": "pip install -r x\npip install -r missing", "x": "a"}, "a?"),
        ({"d/go.sh": "pip install -r $(dirname $0)/x", "d/x": "a"}, "a?"),
    ],
)
def test_includes(tmp_path, files, expected):
    facts = scan(write(tmp_path, files))
    assert " ".join(one.split()[1] for one in shown(facts.declared)) == expected
    assert facts.warnings == []


@pytest.mark.parametrize("target", ["../private", "{top}/private", "link", "folder/private"])
def test_nothing_outside_the_project_is_read(tmp_path, target):
    write(tmp_path, {"private": "a", "p/requirements.txt": "-r " + target.format(top=tmp_path)})
    for name in ("link", "reqs.txt"):
        (tmp_path / "p" / name).symlink_to("../private")
    (tmp_path / "p/folder").symlink_to(tmp_path)
    facts = scan(tmp_path / "p")
    assert facts.declared == []
    for phrase in ("reqs.txt (a link that leaves", "requirements.txt:1 (-r ", "it is outside the project"):
        assert phrase in facts.warnings[0]


def test_includes_end_at_a_depth(tmp_path):
    facts = scan(
        write(tmp_path, {"requirements.txt": "-r 1"} | {f"{n}": f"a{n}\n-r {n + 1}" for n in range(40)})
    )
    assert len(facts.declared) == includes.DEEPEST and "includes deep" in facts.warnings[0]


def test_a_lock_pins_what_the_pipfile_asks_for(tmp_path):
    lock = {"default": {name: {"version": "==1.5"} for name in "abc"}}
    pipfile = '[packages]\na = {version = "==1.*", extras = ["x"]}\nb = ">=2"'
    facts = scan(write(tmp_path, {"Pipfile": pipfile, "Pipfile.lock": json.dumps(lock, indent=1)}))
    assert shown(facts.declared) == ["3 a[x]==1.5", "2 a[x]==1.*", "3 b>=2", "6 b==1.5?", "9 c==1.5?"]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("setup.py", "N = 'My_Net'\nsetup(name=N, ext_modules=[Extension(name='x')])", {"my-net"}),
        ("setup.py", "exec 'x'\nsetup(name='My_Net')", {"my-net"}),
        ("setup.cfg", "[metadata]\nname = My_Net", {"my-net"}),
        ("pyproject.toml", "[tool.poetry]\nname = 'My_Net'", {"my-net"}),
        ("vendor/x/setup.py", "setup(name='x')", set()),
    ],
)
def test_the_projects_own_name(tmp_path, name, text, expected):
    assert scan(write(tmp_path, {name: text})).own_names == expected


def test_a_setup_script_is_a_source_too(tmp_path):
    source = scan(write(tmp_path, {"setup.py": "from Cython.Build import cythonize"})).sources["setup.py"]
    assert [one.name for one in source.imports] == ["Cython.Build.cythonize"]


def test_code_to_compile(tmp_path):
    names = ["docs/Makefile", "doc/a.c", "a.cu.cc", "x/y/b.cpp", "x/z/c.c", "a.pyx", "CMakeLists.txt"]
    facts = scan(write(tmp_path, dict.fromkeys(names, "")))
    found = {kind: place.file for kind, place in facts.native.items()}
    assert (
        found == {"c": "x/y/b.cpp", "cython": "a.pyx", "cmake": "CMakeLists.txt"} and facts.has_cuda_sources
    )
    assert scan(write(tmp_path, {"lib/makefile": ""})).native["make"].file == "lib/makefile"


def test_yaml_and_shell_files_do_not_make_data_count_as_code(tmp_path, monkeypatch):
    monkeypatch.setattr(walk, "DATA_ENTRIES", 20)
    files = {f"data/{n}.yml": "" for n in range(40)} | {"data/get.sh": "", "big.yml": "#" * 200_000}
    assert scan(write(tmp_path, files)).warnings == ["Not read: data/ (data)."]
