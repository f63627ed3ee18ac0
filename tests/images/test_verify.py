import signal
import subprocess
from xml.etree import ElementTree

import pytest
from support.cli import INVOKE, ROOT, command, invoke
from support.containers import names, rows

SITE = "/opt/conda/lib/python3.6/site-packages"
EVERYWHERE = {"versions", "exp", "matmul", "conv2d", "pool", "rnn", "gradients", "train-step", "save-load"}


def appending(path, code):
    return f"cat >> {SITE}/{path} <<'END'\n\n{code}\nEND"


def test_the_image_verifies_and_gpu_rows_are_skipped(image, tmp_path):
    report = invoke("verify", "--cuda", "9.2", "--json", "--junit", tmp_path / "junit.xml").expect(0).json
    assert (report["schema"], report["ok"], report["stack"]) == (1, True, "cuda9.2-cudnn7")
    for mode in ("theano-cpu", "tensorflow-cpu", "cntk-cpu"):
        assert names(report, mode=mode, status="passed") >= EVERYWHERE
    assert {"fft", "cholesky"} <= names(report, mode="tensorflow-cpu", status="passed")
    assert {"libraries", "nvrtc", "cudnn-cntk", "dnn-ops-conv"} <= names(
        report, mode="gpu-path", status="passed"
    )
    for mode in ("theano-gpu", "theano-gpu-dnn", "tensorflow-gpu", "cntk-gpu"):
        assert (
            names(report, mode=mode, status="skipped", reason="no NVIDIA driver in the container")
            >= EVERYWHERE
        )
    assert {row["device"]["kind"] for row in rows(report, status="passed")} == {"cpu"}
    assert len(ElementTree.parse(tmp_path / "junit.xml").findall(".//testcase")) == len(report["results"])


def test_a_required_gpu_or_nothing_checked_exits_3(containers, image):
    invoke("verify", "--image", image, "--require-gpu", "--mode", "cntk-cpu,cntk-gpu").expect(
        3, "GPU is required"
    )
    containers.run(image, "verify", "--require-gpu", "--check", "exp").expect(3, "3 passed")
    containers.run(image, "theano-gpu", "verify").expect(3, "Nothing could be checked")


def test_a_missing_or_foreign_image_is_named(image):
    invoke("verify", "--cuda", "9.2", "--backends", "cntk,theano").expect(3, "Run: invoke build")
    invoke("verify", "--image", "dlstrata-os:bookworm").expect(2, "not built by dlstrata")
    invoke("verify", "--image", image, "--timeout", "soon").expect(2, "not a whole number")


@pytest.mark.parametrize(
    ("sabotage", "failing"),
    [
        ("rm /usr/local/cuda/lib64/libnvrtc.so*", {"libraries", "nvrtc"}),
        ("rm /usr/local/cuda/include/cudnn.h", {"cudnn-theano", "dnn-ops-conv"}),
        ("rm /usr/local/cuda/lib64/libcusolver.so*", {"libraries"}),
        ("rm /opt/dlstrata/stubs/cntk/*", {"libraries"}),
    ],
    ids=["nvrtc", "cudnn.h", "cusolver", "stub"],
)
def test_a_broken_gpu_path_fails_with_no_gpu(containers, image, sabotage, failing):
    broken = containers.derive(image, sabotage)
    report = containers.run(broken, "verify", "--json", "--check", ",".join(failing)).expect(1).json
    assert names(report, status="failed") == failing


def test_a_second_cudnn_fails(containers, image):
    copy = "cp /usr/local/cuda/lib64/libcudnn.so.7 /opt/libcudnn.so.7\n"
    code = "import ctypes; ctypes.CDLL('libcudnn.so.7'); ctypes.CDLL('/opt/libcudnn.so.7')"
    broken = containers.derive(image, copy + appending("cntk/__init__.py", code))
    containers.run(broken, "verify", "--check", "cudnn-cntk").expect(1, "2 cuDNNs are loaded")


def test_numbers_that_are_one_percent_off_fail_and_get_no_score(containers, image):
    code = (
        "_call = Function.__call__\n"
        "Function.__call__ = lambda self, *a, **k: [1.01 * value for value in _call(self, *a, **k)]"
    )
    broken = containers.derive(image, appending("theano/compile/function_module.py", code))
    report = invoke("verify", "--image", broken, "--mode", "theano-cpu,cntk-cpu", "--json").expect(1).json
    off = {
        row["name"] for row in rows(report, status="failed") if "off by a relative 1.0e-02" in row["reason"]
    }
    assert off >= EVERYWHERE - {"versions"}
    assert names(report, mode="cntk-cpu", status="failed") == set()
    scores = containers.run(broken, "theano-cpu", "bench", "--json", "--workload", "matmul").expect(1).json
    assert "samples_per_s" not in scores["results"][0]
    assert scores["fastest"] is None


@pytest.mark.shard("training")
def test_a_hang_and_a_crash_are_one_failed_row_each(containers, image):
    code = "import os, time\nexp = lambda x: time.sleep(9999)\npooling = lambda *a, **k: os.abort()"
    broken = containers.derive(image, appending("cntk/__init__.py", code))
    checks = ["--check", "exp,matmul,pool,rnn", "--timeout", "15"]
    report = containers.run(broken, "cntk-cpu", "verify", "--json", *checks).expect(1).json
    assert [row["status"] for row in report["results"]] == ["failed", "passed", "failed", "passed"]
    assert "hung" in report["results"][0]["reason"]
    assert "SIGABRT" in report["results"][2]["reason"]


@pytest.mark.parametrize(("number", "status"), [(None, 0), (signal.SIGINT, 130), (signal.SIGTERM, 130)])
def test_verify_leaves_no_container_and_no_volume_however_it_ends(client, containers, image, number, status):
    own = containers.derive(image, "true")  # Other tests may be verifying the image itself.

    def ours():
        return client.api.containers(all=True, filters={"label": "dlstrata.container", "ancestor": own})

    words = [*INVOKE, "verify", "--image", own, "--mode", "cntk-cpu"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "versions" in line)
        volumes = [mount["Name"] for one in ours() for mount in one["Mounts"] if "Name" in mount]
        assert volumes
        if number:
            process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, ours(), client.volumes.list(filters={"name": volumes})) == (status, [], [])


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.shard("extras"))])
def test_opencl_really_computes_and_is_reported_as_a_cpu(containers, build, whole):
    tag = build("--cuda", "9.2", "--backends", "theano", "--extras", "opencl")
    options = ("--mode", "theano-opencl", "--require-gpu", "--json")
    if whole:
        checks, done = EVERYWHERE - {"rnn"}, invoke("verify", "--image", tag, *options)
    else:  # Only the image's own command takes --check.
        checks, done = {"exp", "conv2d"}, containers.run(tag, "verify", "--check", "exp,conv2d", *options)
    assert names(done.expect(3).json, status="passed") >= checks
    assert {row["device"]["kind"] for row in rows(done.json, status="passed")} == {"cpu"}
    assert "GpuCorrMM" in rows(done.json, name="conv2d")[0]["evidence"]


def test_compose(image):
    compose = ["docker", "compose", "--file", ROOT / "compose.yaml", "--project-name", "dlstrata-test"]
    services = command(*compose, "config", "--format", "json").expect(0).json["services"]
    mounting = [s for s in services.values() if any(volume["type"] == "bind" for volume in s["volumes"])]
    assert [service.get("security_opt") for service in mounting] == [["label=disable"]] * 4
    for name in ("verify", "bench", "shell", "notebook"):
        assert services[name]["deploy"]["resources"]["reservations"]["devices"][0]["count"] == -1
        assert "deploy" not in services[f"{name}-cpu"]
    assert services["notebook"]["ports"][0]["host_ip"] == "127.0.0.1"
    try:
        command(*compose, "run", "--rm", "verify-cpu", "cntk-cpu", "verify").expect(0, " 0 failed")
        shell = [*compose, "run", "--rm", "shell-cpu", "ls", "compose.yaml"]
        command(*shell, env={"DLSTRATA_NETWORK": "none"}).expect(0)
    finally:
        command(*compose, "down", "--volumes")
