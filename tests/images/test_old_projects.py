"""What old repositories need beside the stack: other versions, builds, system packages, ports and setup."""

import json
import socket
import subprocess
import urllib.request

import pytest
import tenacity
from support.cli import INVOKE
from support.moved import CUDA92, CUDA100, CUDA101, MATRIX, PY27, PY27_TF1
from support.projects import clone_from, write

NATIVE = """
import os, audioread, cv2, matplotlib, numpy, regex, tensorflow, twice
matplotlib.use("TkAgg")
from matplotlib import pyplot
pyplot.plot([3, 2, 1])
pyplot.savefig("loss.png")
pyplot.show()
cv2.imshow("a", numpy.ones((4, 4)))
print(twice.twice(21), regex.search("a+", "baa").group(), cv2.waitKey(0), open("/opt/mark").read().strip())
"""
EXTENSION = """
from distutils.core import setup
from Cython.Build import cythonize
setup(ext_modules=cythonize("*.pyx"))
"""
OLD = """
import keras, numpy, scipy.misc, tensorflow as tf
from keras.layers import merge
pair = tf.concat(0, [tf.pack([1.0]), tf.pack([3.0])])
print(tf.__version__, keras.__version__, tf.Session().run(tf.reduce_sum(pair)), numpy.arange(3)[1.0])
print(scipy.misc.imresize(numpy.zeros((4, 4)), (2, 2)).shape)
"""
UNDATED = """
import librosa, moviepy.editor, numpy, seaborn, statsmodels.api, theano
seaborn.distplot(numpy.arange(20))
clip = moviepy.editor.ImageSequenceClip([numpy.zeros((16, 16, 3), "uint8")] * 3, fps=2)
clip.write_videofile("a.mp4", verbose=False)
print(librosa.feature.mfcc(y=numpy.ones(4000)).shape)
"""
OLD_CUDA = """
import numpy, scipy.signal, theano, theano.sandbox.cuda
from theano.sandbox.cuda.dnn import dnn_conv, dnn_pool
theano.sandbox.cuda.use("gpu0")
image, kernel = (numpy.random.rand(n, n).astype("float32") for n in (6, 3))
x, w = (theano.shared(array[None, None]) for array in (image, kernel))
graphs = [dnn_conv(x, w), dnn_conv(x, w, conv_mode="cross"), dnn_pool(x, (3, 3), (3, 3))]
found = theano.function([], graphs)()
right = [f(image, kernel, "valid") for f in (scipy.signal.convolve2d, scipy.signal.correlate2d)]
right.append(image.reshape(2, 3, 2, 3).max(axis=(1, 3)))
print([numpy.allclose(a[0, 0], b, atol=1e-5) for a, b in zip(found, right)])
"""


def verified(run, project, *options):
    report = json.loads(run(project, *options, "--", "verify", "--json").expect(0).out)
    return {row["name"]: row for row in report["results"] if row["status"] == "passed"}


def test_sources_system_packages_plots_and_setup(run, tmp_path):
    files = {
        "main.py": NATIVE,
        "requirements.txt": "regex==2017.4.5\naudioread==2.1.8\nfutures==3.2.0",
        "twice.pyx": "def twice(int n):\n    return 2 * n\n",
        "setup.py": EXTENSION,
        "Makefile": "all:\n\tpython setup.py -q build_ext --inplace\n",
    }
    project, main = write(tmp_path, files, "2019-01-15"), ["--", "python", "main.py"]
    options = ["--without", "ffmpeg"]
    run(project, *options, "--", "sh", "-c", "python main.py 2>&1").expect(1, "Add `--setup make`")
    options += ["--setup", "make && echo $SECRET >> /opt/mark", "--env", "SECRET=once"]
    assert (
        run(project, *options, "--save", *main).expect(0, "Setting up", "no screen").out == "42 aa -1 once\n"
    )
    assert (project / "loss.png").stat().st_size
    again = run(project, "--", "sh", "-c", "cat /opt/mark; echo ${SECRET-unset}").expect(0)
    assert (again.out, "Setting up" in again.err) == ("once\nunset\n", False)
    run(project, "--setup", "exit 7", "--", "true").expect(7, "will run again")


@pytest.mark.shard("projects")
def test_code_of_2016_gets_the_versions_of_its_day_and_they_verify(run, tmp_path, with_card):
    project = write(tmp_path, {"main.py": OLD}, "2016-12-20")
    assert run(project, "--", "python", "main.py").expect(0).out == "0.12.1 1.2.2 4.0 1\n(2, 2)\n"
    assert {"versions", "gradients", "train-step", "save-load"} <= verified(run, project).keys()
    backend = "/opt/dlstrata/private/packages/keras/backend/tensorflow_backend.py"
    run(project, "--", "grep", "-q", "gate_gradients=True", backend).expect(0)
    card = [f"--mount={source}:{target}" for target, source in with_card.items()]
    run(project, *card, "--mode", "tensorflow-gpu", "--", "true").expect(3, "CPU build of tensorflow 0.12.1")


def test_a_source_package_that_does_not_build_is_left_out(run, tmp_path, monkeypatch):
    write(tmp_path / "bad", {"setup.py": "raise SystemExit(1)"}, "2018-01-01")
    clone_from(monkeypatch, "https://example.invalid/", tmp_path)
    source = "https://example.invalid/bad"
    project = write(
        tmp_path / "project", {"main.py": OLD_CUDA, "requirements.txt": f"git+{source}@v1#egg=bad"}
    )
    done = run(project, "--", "python", "main.py").expect(0, "does not build, and is left out")
    assert done.out == "[True, True, True]\n"
    run(project, "--packages", f"git+{source}@v1#egg=bad", "--", "true").expect(1, "does not build. Ask for")


@pytest.mark.shard("projects")
def test_old_pins_work_in_a_project_with_no_date(run, tmp_path):
    pins = "librosa==0.6.0\nmoviepy==0.2.3.5\nseaborn==0.8.1\nstatsmodels==0.8.0"
    project = write(tmp_path, {"main.py": UNDATED, "requirements.txt": pins})
    assert run(project, "--", "python", "main.py").expect(0).out == "(20, 8)\n"
    assert (project / "a.mp4").stat().st_size


def test_a_port_is_served_on_loopback_even_with_no_network(run, tmp_path):
    project = write(tmp_path, {"a.py": "import theano", "big": "x" * 1_000_000})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        run(project, "--port", str(port), "--", "true").expect(3, f"Cannot listen on port {port}")
    server = ["python", "-m", "http.server", "--bind", "127.0.0.1", "8000"]
    command = [
        *INVOKE,
        "run",
        "--network=none",
        "--project",
        project,
        "--port",
        f"{port}:8000",
        "--",
        *server,
    ]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        try:
            for attempt in tenacity.Retrying(
                stop=tenacity.stop_after_delay(120), wait=tenacity.wait_fixed(0.5)
            ):
                with attempt, urllib.request.urlopen(f"http://127.0.0.1:{port}/big") as answer:
                    assert answer.read() == b"x" * 1_000_000
        finally:
            process.terminate()


def test_packages_in_a_mounted_home_do_not_hide_the_images(containers, image, tmp_path):
    site = ".local/lib/python3.6/site-packages"
    files = {"numpy.py": "1 / 0", "eggs/six.py": "1 / 0", "easy-install.pth": "eggs", "mine.py": ""}
    write(tmp_path, {f"{site}/{name}": text for name, text in files.items()})
    script = ["python", "-c", "import numpy, six, mine"]
    containers.run(image, *script, mounts={"/home/me": tmp_path}, environment={"HOME": "/home/me"}).expect(0)


MOVED_SHARDS = {
    CUDA92: "moved-cuda9.2",
    CUDA100: "moved-cuda10.0",
    CUDA101: "moved-cuda10.1",
    PY27: "moved-python2",
    PY27_TF1: "moved-python2",
}


@pytest.mark.parametrize(
    ("stack", "backend", "releases"),
    [
        pytest.param(
            *row,
            marks=[
                pytest.mark.shard(MOVED_SHARDS[row[0]]),
                pytest.mark.xdist_group(f"moved-{n}"),
            ],
        )
        for n, row in enumerate(MATRIX)
    ],
)
def test_moved_versions_verify(run_anywhere, tmp_path, stack, backend, releases):
    asked = dict(pair.split("=") for pair in releases.split())
    project = write(tmp_path, {"a.py": f"import keras, {backend}" + ", pymc3" * ("pymc3" in asked)})
    options = [f"--packages={name}=={version}" for name, version in asked.items()]
    rows = verified(run_anywhere, project, "--stack", stack, "--mode", f"{backend}-cpu", *options)
    assert "train-step" in rows
    for name in asked.keys() & {backend, "keras", "numpy", "h5py"}:
        assert f"{name} {asked[name]}" in rows["versions"]["evidence"]
