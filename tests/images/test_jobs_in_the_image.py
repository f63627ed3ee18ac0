"""What an image does for a scheduler's job: its cards, its GPU, Apptainer's driver, and the journal.

Docker stands in for Apptainer here, with the emulated driver where --nv binds one.
"""

import json
import re
import shlex

import pytest
from support.emulated import DRIVER_FOLDER, EmulatedGpu
from support.scripts import square, visible

pytestmark = pytest.mark.shard("clusters")

LIBS = "/.singularity.d/libs"
JOB = {"EMU_CARDS": "4", "DLSTRATA_CARDS": "1,2", "DLSTRATA_REQUIRE_GPU": "1"}
# It prints the cards that the driver shows, and needs no framework.
CARDS = """
import ctypes
cuda, count, name = ctypes.CDLL('libcuda.so.1'), ctypes.c_int(), ctypes.create_string_buffer(99)
cuda.cuInit(0), cuda.cuDeviceGetCount(ctypes.byref(count))
names = [(cuda.cuDeviceGetName(name, 99, n), name.value.decode())[1] for n in range(count.value)]
print('cards ' + ''.join(one[-1] for one in names))
"""


class Node:
    """Runs a command as a job would, and keeps its journal."""

    def __init__(self, containers, image, cache, folder):
        self.containers, self.image, self.cache, self.folder = containers, image, cache, folder

    def run(self, *command, env=JOB, has_driver=True, **options):
        gpu, journal, log = EmulatedGpu(self.image), self.folder / "journal", self.folder / "log"
        journal.unlink(missing_ok=True)
        log.write_text("")
        mounts = {target.replace(DRIVER_FOLDER, LIBS): source for target, source in gpu.mounts.items()}
        if not has_driver:
            mounts = {target: source for target, source in mounts.items() if not target.startswith(LIBS)}
        mounts |= {
            "/var/cache/dlstrata": self.cache,
            "/out": self.folder,
            **({} if has_driver else {LIBS: self.folder}),
        }
        env = {**gpu.environment, "EMU_LOG": "/out/log", "DLSTRATA_JOURNAL": "/out/journal", **env}
        done = self.containers.run(self.image, *command, mounts=mounts, environment=env, **options)
        lines = journal.read_text().splitlines() if journal.exists() else []
        self.journal = list(map(json.loads, lines))
        self.cards_used = set(map(int, re.findall(r"kernel on card (\d+)", log.read_text())))
        return done

    def python(self, script, **options):
        return self.run("python", "-c", script, **options)

    @property
    def devices(self):
        found = [line for line in self.journal if line["kind"] == "device"]
        return [(one["framework"], one["name"] if one["device"] == "gpu" else one["device"]) for one in found]

    @property
    def repairs(self):
        return {line["name"] for line in self.journal if line["kind"] == "repair"}


@pytest.fixture
def node(containers, image, gpu_cache, tmp_path):
    return Node(containers, image, gpu_cache, tmp_path)


def test_every_way_to_name_a_card_stays_within_the_job(node, tmp_path):
    (tmp_path / "cards.py").write_text(CARDS)
    show = "python /out/cards.py"

    def python(lines, then="exec(open('/out/cards.py').read())"):
        return "python -c " + shlex.quote(f"import os, subprocess, sys; {lines}; {then}")

    # -S makes this one like a program that is not Python, and so maps nothing by itself.
    plain = "[sys.executable, '-S', '/out/cards.py']"
    cases = {
        show: "12",
        f"CUDA_VISIBLE_DEVICES=0 {show}": "1",
        f"CUDA_VISIBLE_DEVICES=1 {show}": "2",
        f"CUDA_VISIBLE_DEVICES=3 {show}": "2",
        f"CUDA_VISIBLE_DEVICES=0,1,2,3 {show}": "12",
        f"CUDA_VISIBLE_DEVICES= {show}": "",
        f"(unset CUDA_VISIBLE_DEVICES; {show})": "12",
        f"env -i EMU_CARDS=4 /opt/conda/bin/{show}": "12",
        f"CUDA_VISIBLE_DEVICES=0 dlstrata dlstrata {show}": "1",
        python(visible(0)): "1",
        python(visible(-1)): "",
        python("os.putenv('CUDA_VISIBLE_DEVICES', '1')"): "2",
        python("os.environb[b'CUDA_VISIBLE_DEVICES'] = b'0'"): "1",
        python("del os.environ['CUDA_VISIBLE_DEVICES']"): "12",
        python(visible(0), f"os.system('{show}')"): "1",
        python(visible(0), f"os.system('CUDA_VISIBLE_DEVICES=1 {show}')"): "2",
        python(visible(0), f"subprocess.call('{show}', shell=True, env=dict(os.environ))"): "1",
        python(visible(0), f"subprocess.call({plain})"): "1",
        python("env = dict(EMU_CARDS='4')", f"subprocess.call({plain}, env=env)"): "12",
        python(
            "env = dict(os.environ, CUDA_VISIBLE_DEVICES='0')", f"os.execve(sys.executable, {plain}, env)"
        ): "1",
    }
    done = node.run("sh", "-ec", "\n".join([*cases, "true"])).expect(0)
    assert dict(zip(cases, done.out.splitlines(), strict=True)) == {k: f"cards {v}" for k, v in cases.items()}


@pytest.mark.parametrize(
    ("backend", "lines", "card", "notices"),
    [
        ("theano", {"before": visible(1)}, 2, 0),
        ("theano", {"before": "os.environ['THEANO_FLAGS'] = 'device=gpu3'"}, 2, 1),
        ("theano", {"between": "theano.gpuarray.use('cuda5')"}, 2, 1),
        ("tensorflow", {"between": visible(4)}, 1, 1),
        ("cntk", {"between": "cntk.try_set_default_device(cntk.gpu(3))"}, 2, 1),
    ],
)
def test_a_framework_computes_on_the_jobs_card_and_the_journal_names_it(node, backend, lines, card, notices):
    done = node.python(square(backend, **lines)).expect(0)
    assert (done.out, node.cards_used) == ("9.0\n", {card})
    assert node.devices == [(backend, f"Emulated GPU {card}")]
    assert (done.err.count("this job does not have"), "job-cards" in node.repairs) == (notices, bool(notices))
    shown = [{"name": f"Emulated GPU {number}", "capability": "7.0"} for number in (1, 2)]
    assert node.journal[0] == {"kind": "cards", "cards": shown, "cuda": "12.9", "driver": None}


def test_tensorflows_own_card_numbers_are_moved_too(node):
    script = """if True:
        import tensorflow as tf
        with tf.device('/gpu:2'):
            x = tf.placeholder('float32'); y = x * x
        print(tf.Session(config=tf.ConfigProto(gpu_options={'visible_device_list': '3'})).run(y, {x: 3}))
    """
    assert (node.python(script).expect(0, "this job does not have").out, node.cards_used) == ("9.0\n", {2})


@pytest.mark.parametrize(
    ("slurm", "cards"),
    [
        ({"SLURM_JOB_GPUS": "3", "CUDA_VISIBLE_DEVICES": "3", "EMU_CARDS": "4"}, "3"),
        ({"SLURM_JOB_GPUS": "3", "CUDA_VISIBLE_DEVICES": "0", "EMU_CARDS": "4"}, "3"),
        ({"SLURM_JOB_GPUS": "3", "CUDA_VISIBLE_DEVICES": "3", "EMU_CARDS": "1"}, "0"),  # as with cgroups
        ({"CUDA_VISIBLE_DEVICES": "1", "EMU_CARDS": "4"}, "1"),
    ],
)
def test_an_image_that_is_started_by_hand_in_a_job_keeps_to_its_cards(node, slurm, cards):
    script = f"import os; {visible(2)}\n{CARDS}"
    done = node.run("-c", script, entrypoint="python", env={"SLURM_JOB_ID": "7", **slurm})
    assert done.expect(0).out == f"cards {cards}\n"


@pytest.mark.parametrize(
    ("env", "has_driver", "words"),
    [
        ({}, False, ["no NVIDIA driver", "--nv"]),
        ({"EMU_CC": "86"}, True, ["compute 8.6", "invoke export --gpu 8.6 --output NAME.sif"]),
        ({"EMU_DRIVER": "9000"}, True, ["396.37 or newer"]),
        ({"EMU_BUSY_MB": "2048", "KERAS_BACKEND": "cntk"}, True, ["does not compute"]),
        ({"DLSTRATA_CARDS": ""}, True, ["the scheduler gave it no card"]),
    ],
)
def test_a_job_vets_its_card_before_the_command_starts(node, env, has_driver, words):
    done = node.run("echo", "started", env=JOB | env, has_driver=has_driver)
    assert done.expect(3, "this job needs a CUDA GPU", "invoke submit --gpus 0", *words).out == ""
    assert "docker" not in done.err
    assert "invoke build" not in done.err


@pytest.mark.parametrize(
    "command",
    [
        ["python", "-c", square("theano", "os.environ['THEANO_FLAGS'] = 'device=cpu'")],
        ["python", "-c", square("tensorflow", between=visible(""))],
        ["python", "-c", square("cntk", between="cntk.try_set_default_device(cntk.cpu())")],
        ["sh", "-ec", 'CUDA_VISIBLE_DEVICES=$UNSET python -c "$0"; true', square("theano")],
        ["theano-cpu", "python", "-c", square("theano")],
    ],
)
def test_a_job_does_not_compute_on_the_cpu(node, command):
    assert (node.run(*command).expect(3, "this job needs a CUDA GPU").out, node.devices) == ("", [])


def test_a_job_whose_sessions_all_ask_for_the_cpu_fails_and_keeps_its_files(node, tmp_path):
    script = """if True:
        import tensorflow as tf
        left_open = open('/out/result', 'w')
        left_open.write(str(tf.Session(config=tf.ConfigProto(device_count={'GPU': 0})).run(tf.square(3.))))
    """
    node.python(script).expect(3, "every Session had device_count")
    assert ((tmp_path / "result").read_text(), node.devices) == ("9.0", [("tensorflow", "cpu")])
    node.python(
        script + "\n" + square("tensorflow", between=visible(0)), env=JOB | {"DLSTRATA_CARDS": "3"}
    ).expect(0)
    assert node.devices == [("tensorflow", "cpu"), ("tensorflow", "Emulated GPU 3")]


def test_a_data_loader_and_a_named_step_may_use_the_cpu(node):
    loader = f"subprocess.check_call(['python', '-c', {square('theano', visible(''))!r}])"
    steps = 'theano-cpu python -c "$0"; python -c "$1"'
    done = node.run("sh", "-ec", steps, square("theano"), square("theano", "import subprocess", loader))
    assert (done.expect(0).out, node.cards_used) == ("9.0\n" * 3, {1})


def test_verify_finds_the_bound_driver_with_no_library_path(node):
    command = "LD_LIBRARY_PATH=/opt/old/lib dlstrata verify --require-gpu --check exp --json"
    report = node.run("sh", "-c", command, env=JOB | {"DLSTRATA_CARDS": "3"}).expect(0).json
    assert {row["device"]["kind"] for row in report["results"]} == {"cpu", "gpu"}
    assert node.cards_used == {3}


def test_a_driver_library_with_a_version_in_its_name_is_found_even_after_ldconfig(containers, image):
    library = "libnvidia-gpucomp.so.535.104.05"
    script = f"""
        ldconfig; mkdir -p {LIBS}
        echo 'int answer(void) {{ return 42; }}' | gcc -shared -xc - -o {LIBS}/{library}
        unset LD_LIBRARY_PATH; python -c "import ctypes; print(ctypes.CDLL('{library}').answer())"
    """
    done = containers.run(image, "sh", "-ec", script, read_only=False).expect(0)
    assert (done.out, done.err) == ("42\n", "")


@pytest.mark.parametrize(
    ("backend", "repairs"),
    [
        ("theano", {"theano-float32", "keras-moving-variance"}),
        ("tensorflow", {"keras-gate-gradients", "keras-ordered-updates"}),
        ("cntk", {"keras-batch-norm", "keras-one-pass"}),
    ],
)
def test_the_journal_has_the_cpu_and_only_the_repairs_that_took_effect(node, backend, repairs):
    script = """if True:
        import keras, numpy
        model = keras.Sequential([keras.layers.Dense(2, input_dim=2), keras.layers.BatchNormalization()])
        model.compile('sgd', 'mse')
        model.train_on_batch(numpy.eye(2), numpy.eye(2))
    """
    node.python(script, env={"KERAS_BACKEND": backend}, has_driver=False).expect(0)
    assert (node.devices, node.repairs) == ([(backend, "cpu")], repairs)
    assert [line["cause"] for line in node.journal if "cause" in line] == [
        "no NVIDIA driver in the container"
    ]


def test_a_child_with_no_driver_is_not_said_to_have_hidden_the_cards(node):
    script = """if True:
        import tensorflow as tf
        tf.enable_eager_execution(tf.ConfigProto(device_count={'GPU': 0}))
        tf.square(3.)
    """
    node.run("sh", "-ec", 'python -c "$0"; true', script, env={}, has_driver=False).expect(0)
    assert [line["cause"] for line in node.journal] == ["no NVIDIA driver in the container"]


def test_the_journal_has_the_device_that_was_taken_and_not_the_one_that_was_chosen(node):
    node.python(square("tensorflow", between=visible("")), env={}).expect(0, "tensorflow on the GPU")
    assert node.devices == [("tensorflow", "cpu")]
    node.python(square("cntk"), env={"EMU_CC": "75", "DLSTRATA_ALLOW_UNSAFE_GPU": "1"}).expect(0)
    assert (node.devices, node.repairs) == ([("cntk", "Emulated GPU 0")], {"unsafe-card"})
