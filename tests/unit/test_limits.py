"""Large and deep input is read or refused within caps on memory, time and disk."""

import gzip
import json
import shutil
import tarfile
import weakref
import zipfile

import pytest
from support import bundles
from support.cli import ROOT, capped
from support.projects import write

from dlstrata.downloads import archives
from dlstrata.errors import BadInput
from dlstrata.stacks import loader, variant

THEANO = {"a.py": "import theano"}
DEEP = "[" * 100_000
STACK = 'format = 1\nextends = "cuda9.2-cudnn7"\n'
pytestmark = pytest.mark.usefixtures("own_store")


@pytest.fixture
def saved(tmp_path):
    return shutil.copytree(ROOT / "tests/released/b5ea685/saved-project", tmp_path / "project")


def test_a_log_that_repeats_itself(tmp_path):
    capped("doctor", "--log", write(tmp_path, {"log": "nvidia/cuda" * 50_000}) / "log").expect(1, "Unknown")


def test_a_notebook_whose_source_is_one_string(tmp_path):
    source = "".join(f"value = compute({number})\n" for number in range(40_000)) + "import theano"
    cells = [{"cell_type": "code", "source": source, "outputs": ['"' * 1_000_000]}]
    project = write(tmp_path, {"a.ipynb": json.dumps({"cells": cells})})
    capped("detect", "--project", project).expect(0, "a.ipynb:1  import theano")


def test_files_that_once_took_quadratic_time(tmp_path):
    texts = [piece * 100_000 for piece in (" ", "a", "1", '"', "$(", "${a:-", "\\\n", "a:")]
    texts += ["RUN pip install " + "a-" * 50_000, "sh 9/go.sh a$1\nsh 9/go.sh b$1\n"]
    texts += ["A=aa\n" + "A=$A$A\nA := $(A)$(A)\n" * 100 + "x:\n\t$(A) $A\n" * 1_000]
    names = [
        "requirements.txt",
        "Pipfile",
        "Pipfile.lock",
        "pyproject.toml",
        "setup.cfg",
        "setup.py",
        "env.yml",
    ]
    names += ["Dockerfile", "README.md", "go.sh", "Makefile", "apt.txt", "runtime.txt"]
    for half in (0, 1):
        numbers = range(half, len(texts), 2)
        files = {f"{number}/{name}": texts[number] for number in numbers for name in names}
        script = "; ".join(f"sh {number}/go.sh; make -C {number}" for number in numbers)
        capped(
            "detect", "--project", write(tmp_path / str(half), THEANO | files), "--", "sh", "-c", script
        ).expect(0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.py", "import os\nos.system(" + " " * 500_000),
        ("b.py", "from " + "a" * 400_000 + " import " + "b," * 200_000),
        ("a.py", "import keras, tensorflow\n" + "DEFINE_a" * 100_000),
        (
            "a.py",
            "import keras\n" + "".join(f"import a{n}\ndef f{n}(): f{n + 1}\n" for n in range(20_000)) + "f0",
        ),
        ("README.md", "Tested with Keras 1.2.2\n" * 5_000),
        ("requirements.txt", "-r " + "a/" * 490_000),
        ("runtime.txt", "python-3." + "6" * 5_000),
        ("requirements.txt", "keras>=2." + "7" * 400),
        ("Pipfile", "a." * 400_000 + "a = 1"),
    ],
    ids=[
        "spaces",
        "long import",
        "flags",
        "many functions",
        "repeated version",
        "long path",
        "long version",
        "version past a float",
        "dotted key",
    ],
)
def test_a_hostile_file_does_not_stop_detect(tmp_path, name, text):
    capped(
        "detect", "--project", write(tmp_path, {"a.py": "import keras", name: text}), "--", "python", "a.py"
    ).expect(0)


def test_a_project_with_too_much_code(tmp_path):
    write(tmp_path, {"a.py": "#" * 1_000_000})
    for number in range(400):
        (tmp_path / f"{number}.py").symlink_to("a.py")
    capped("detect", "--project", tmp_path).expect(2, "over 300,000,000 bytes")


def test_a_project_with_too_many_packages(tmp_path):
    listed = "[packages]\n" + "".join(f'a{number} = "*"\n' for number in range(501))
    capped("detect", "--project", write(tmp_path, THEANO | {"Pipfile": listed})).expect(2, "at most 500")


def test_stack_files_that_each_extend_the_next_twice(tmp_path):
    def chain(length):
        files = {
            f"{n}.toml": f'format = 1\nextends = ["{n + 1}.toml", "{n + 1}.toml"]' for n in range(length)
        }
        return write(tmp_path, files | {f"{length}.toml": STACK}) / "0.toml"

    capped("lock", "--stack", chain(40)).expect(0, "written")
    capped("lock", "--stack", chain(2_000)).expect(2, "over 200 extends")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("keras.json", DEEP, "nested over 100 deep"),
        ("dlstrata.lock", DEEP, "nested over 100 deep"),
        ("dlstrata.lock", json.dumps({"packages": [0] * 3_000_000}), "over 200,000 values"),
        ("dlstrata.toml", f"{STACK}a = {DEEP[:5_000]}", "nested over 100 deep"),
        ("dlstrata.toml", f"{STACK}[{'a.' * 5_000}a]", "nested over 100 deep"),
    ],
    ids=["keras.json", "deep lock", "wide lock", "deep stack", "dotted stack"],
)
def test_a_document_past_the_limits(saved, name, text, cause):
    capped("run", "--project", write(saved, {name: text}), "--", "true").expect(2, name, cause)


@pytest.mark.parametrize("line", ['glibc = "2.999999999"', 'python = "3.999999999"'])
def test_a_version_with_too_many_earlier_ones_to_list(tmp_path, line):
    wheel = "ours-1.0-py3-none-any.whl"
    write(tmp_path, {"a.toml": f'{STACK}{line}\n[layers.app]\nwheels = ["{wheel}"]', wheel: ""})
    capped("lock", "--stack", tmp_path / "a.toml").expect(2, line.split()[0], "at most two digits")


@pytest.mark.parametrize(
    "line", ['extends = "{}a"', 'extends = "cuda9.2-cudnn7"\nlayers.packages.wheels = ["{}a.whl"]']
)
def test_a_stack_with_a_very_long_path(tmp_path, line):
    write(tmp_path, THEANO | {"dlstrata.toml": "format = 1\n" + line.format("a/" * 400_000)})
    capped("detect", "--project", tmp_path).expect(2, "over 4,096 characters")
    capped("lock", "--stack", tmp_path / "dlstrata.toml").expect(2, "over 4,096 characters")


def test_a_report_and_a_bundles_index_that_are_too_deep(tmp_path):
    write(tmp_path, {"a.json": DEEP, "a.tar": bundles.packed({"bundle.json": DEEP.encode()})})
    capped("bench", "--cuda", "9.2", "--compare", tmp_path / "a.json").expect(2, "nested over 100 deep")
    capped("build", "--bundle", tmp_path / "a.tar").expect(2, "nested over 100 deep")


def test_a_lock_of_3_gb(saved):
    with (saved / "dlstrata.lock").open("r+b") as stream:
        stream.truncate(3 << 30)
    capped("detect", "--project", saved).expect(2, "too large, over 10,000,000 bytes")


def test_locks_that_were_read_do_not_pile_up_in_memory(saved):
    copies = [shutil.copy(saved / "dlstrata.lock", saved / f"{number}.lock") for number in range(100)]
    read = [weakref.ref(loader.read_lock(path, "")) for path in copies]
    assert read[0]() is None and read[-1]() is loader.read_lock(copies[-1], "")


def test_links_that_loop(tmp_path):
    project = write(tmp_path, THEANO)
    for name in ("b.py", "requirements.txt", "folder"):
        (project / name).symlink_to(name)
    capped("detect", "--project", project, "--", "python", "b.py").expect(0)
    capped("detect", "--project", project, "--workdir", "folder").expect(2, "is not a folder")
    (project / "dlstrata.toml").symlink_to("dlstrata.toml")
    capped("detect", "--project", project).expect(2, "dlstrata.toml cannot be used")


@pytest.mark.parametrize(
    ("declared", "cause"), [(1, "its index says 1"), (60_000_000, "over 20 times its size")]
)
def test_a_bundle_that_unpacks_to_far_more_than_its_size(tmp_path, declared, cause):
    index = bundles.index({"os.tar": bytes(declared)})
    content = gzip.compress(bundles.packed({"bundle.json": index, "os.tar": bytes(60_000_000)}), 1)
    capped("build", "--bundle", write(tmp_path, {"a.tar": content}) / "a.tar").expect(2, cause)


def test_a_bundle_with_an_endless_header(tmp_path):
    header = tarfile.TarInfo("a")
    header.type, header.size = tarfile.XHDTYPE, 5 << 30
    content = gzip.compress(header.tobuf(tarfile.GNU_FORMAT) + bytes(1000))
    capped("build", "--bundle", write(tmp_path, {"a.tar": content}) / "a.tar").expect(2, "oversized")


def test_a_wheel_with_endless_metadata(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.dist-info/METADATA", bytes(3_000_000))
    with pytest.raises(BadInput, match="over 2,000,000 bytes"):
        archives.requirements(tmp_path / "a.whl", "a.whl")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("localhost:65536/a", "the port 65536"),
        ("localhost:0/a", "the port 0"),
        ("127.0.0.256/a", "the host 127.0.0.256"),
        ("-a.localhost/a", "the host -a.localhost"),
        ("a_b.localhost/a", "the host a_b.localhost"),
        ("a" * 64 + ".localhost/a", "which no machine can have"),
        ("localhost/" + "a" * 250, "over 255 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_registry_that_cannot_exist(name, cause):
    with pytest.raises(BadInput, match=cause):
        variant.repository(name)
