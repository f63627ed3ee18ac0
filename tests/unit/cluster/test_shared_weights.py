"""A sweep's tasks never start with weights that the user has not declared."""

import gzip
import pickle
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from dlstrata.cluster import shared_weights, sweep, task_files
from dlstrata.cluster.task_files import TaskFiles
from dlstrata.errors import BadInput
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.runners.apptainer.script import quote

HDF5 = b"\x89HDF\r\n\x1a\n\0\0"
WEIGHTS = {
    "model.h5": HDF5,
    "out/7": HDF5,
    "odd\nname.pt": HDF5,
    "logs/checkpoint": b'model_checkpoint_path: "net-100"\n',
    "logs/net-100.data-00000-of-00001": b"\0\0\x80?",
    "lstm.pkl.gz": gzip.compress(b"any", mtime=0),
    "lstm.save": b"ccopy_reg\n_reconstructor\np1\n(cnumpy.core.multiarray\n_reconstruct\n",
    "run.p": pickle.dumps({"w": [0.5]}, 0),
    "model.txt": pickle.dumps([0.5], 0),
    "weights/W1.csv": b"1.250000000000000000e-01\n",
    "Network.JSON": b'{"w": [0.12345678]}',
}
OTHERS = {
    "model.py": b"RATE = 0.12345678\n",
    "params.json": b'{"rate": 0.001}',
    "data/rows.csv": b"0.12345678\n",
    "data/rows.csv.gz": gzip.compress(b"any", mtime=0),
    "data/t10k-images-idx3-ubyte": b"\0\0\x08\x03",
    "doc/model.PNG": b"\x89PNG\0",
    "requirements.txt": "keras".encode("utf-16"),
    "__pycache__/model.cpython-36.pyc": b"\0",
    "logs/events.out.tfevents.1.node": b"\0",
    "vendor/.git/index": b"\0",
    "checkpoints/.gitkeep": b"",
    "LICENSE": b"MIT",
}


def write(top, files):
    for name, data in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(data)


def found_by_a_printed_script(top):
    signs = " ".join(quote(pattern) for sign in shared_weights.SIGNS for pattern in sign)
    functions = Path(shared_weights.__file__).with_name("job.sh").read_text()
    script = f'signs_of_weights=({signs}) head_bytes={shared_weights.HEAD}\n{functions}\nfind_weights "$1"'
    return subprocess.check_output(["bash", "-c", script, "-", top], text=True).removesuffix("\n")


def start_of(project, each="seed=1,2", **options):
    request = Request(project, ["python", "main.py"], **options)
    plan = planner.make(inputs.read(request, Gpus()))
    return task_files.choose(request, plan, shared_weights.swept(request, sweep.tasks([each])))


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_are_refused_whatever_their_format(tmp_path, name):
    write(tmp_path, {**OTHERS, name: WEIGHTS[name]})
    with pytest.raises(BadInput, match="not independent") as refusal:
        shared_weights.check(TaskFiles([(tmp_path, "/work")], [], [], []))
    assert str(refusal.value).count("--mount") == 1
    assert found_by_a_printed_script(tmp_path) == name


def test_other_files_pass(tmp_path):
    write(tmp_path, OTHERS)
    (tmp_path / "latest.h5").symlink_to("/data/model.h5")
    shared_weights.check(TaskFiles([(tmp_path, "/work")], [], [], []))
    assert found_by_a_printed_script(tmp_path) == ""


@pytest.mark.parametrize(
    ("names", "places"),
    [
        (["nets/vgg 16.h5", "mnist.npz"], ["mnist.npz", "nets/vgg 16.h5"]),
        (["vgg.h5", *(f"data/train/{n}.npy" for n in range(9))], ["data/train", "vgg.h5"]),
    ],
)
def test_the_printed_mounts_cure_the_refusal(tmp_path, names, places):
    write(tmp_path, {"main.py": b"import theano", **dict.fromkeys(names, HDF5)})
    with pytest.raises(BadInput) as refusal:
        shared_weights.check(start_of(tmp_path))
    mounts = [shlex.split(text)[0] for text in re.findall("--mount (.*)", str(refusal.value))]
    assert mounts == [f"{tmp_path}/{place}:/work/{place}:ro" for place in places]
    shared_weights.check(start_of(tmp_path, mounts=mounts))


def test_the_models_that_a_sweep_lists_are_its_inputs_and_no_others(tmp_path):
    write(tmp_path, {"src/main.py": b"import theano", "src/a.h5": HDF5, "b.h5": HDF5, "c.h5": HDF5})
    each = "model=a.h5,../b.h5,/work/c.h5,main.py,..,/etc/hosts," + "x" * 300
    start = start_of(tmp_path, each, workdir="src")
    assert start.shared == [(tmp_path / name, f"/work/{name}", True) for name in ("b.h5", "c.h5", "src/a.h5")]
    shared_weights.check(start)
    with pytest.raises(BadInput, match=r"the project's c\.h5, which"):
        shared_weights.check(start_of(tmp_path, "model=a.h5,../b.h5", workdir="src"))
