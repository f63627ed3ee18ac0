"""Every stack with Keras, and every extra."""

from contextlib import suppress

import pytest
import requests
from support.cli import command, free_port, invoke
from support.containers import as_the_driver, names, rows
from support.daemons import wait_for
from support.shards import each, shard_of

from dlstrata import paths
from dlstrata.downloads.store import Store
from dlstrata.progress import Progress
from dlstrata.stacks import catalog

STACKS = {file.stack.name: file for file in catalog.shipped() if "keras" in file.stack.layers}
WHOLE = [name for name, file in STACKS.items() if not file.stack.needs_base]
BASE_ONLY = [name for name in STACKS if name not in WHOLE]
# What the check `fixed-weights` predicts for its first image. `verify` also compares it with NumPy.
FIXED_OUTPUT = [0.4329524, 0.1508205, 0.1462741, 0.269953]


@pytest.mark.parametrize("name", each(WHOLE))
def test_it_verifies_and_the_same_weights_give_the_same_output(build, name):
    build("--stack", name)
    report, stack = invoke("verify", "--stack", name, "--json").json, STACKS[name].stack
    assert report["ok"], (report["summary"], rows(report, status="failed"))
    assert {row["mode"] for row in rows(report, name="train-step", status="passed")} == {
        f"{backend}-cpu" for backend in stack.backends
    }
    assert {"dnn-ops-conv", "dnn-ops-pool", "kernels-topk"} <= names(report, status="passed")
    outputs = [row["output"] for row in rows(report, name="fixed-weights", status="passed")]
    assert outputs == [pytest.approx(FIXED_OUTPUT, rel=1e-4)] * len(stack.backends)


@pytest.mark.parametrize("name", each(WHOLE))
def test_theanos_speedups_hold_on_every_compiler(containers, build, name):
    run = (build("--stack", name), "theano-cpu", "python")
    errors = containers.run(*run, "/samples/rewritten.py").expect(0).json
    assert len(errors) == 22
    assert {name: error for name, error in errors.items() if not error < 1e-5} == {}
    containers.run(*run, "/samples/unwarmed.py").expect(0, '"by_theano": 0')


@pytest.mark.parametrize("name", each(WHOLE))
def test_a_user_sees_no_warning_at_start(containers, build, name):
    for backend in STACKS[name].stack.backends:
        done = containers.run(
            build("--stack", name), f"{backend}-cpu", "python", "/samples/train.py", user="4242"
        )
        done.expect(0, f"trained on {backend}")
        assert [line for line in done.err.splitlines() if not line.startswith(("Using ", "Selected "))] == []


@pytest.mark.parametrize("name", each(WHOLE))
def test_no_gpu_mode_falls_back(containers, build, stand_in_from, name):
    with_card = as_the_driver(stand_in_from(build("--stack", name)))
    stack = STACKS[name].stack
    card = {"STAND_IN_CAPABILITY": "70"}
    for mode in ["theano-gpu-dnn", *(f"{backend}-gpu" for backend in stack.backends)]:
        script = (mode, "python", "/samples/train.py")
        done = containers.run(build("--stack", name), *script, mounts=with_card, environment=card)
        assert done.expect(3, "needs a CUDA GPU").out == ""


@pytest.mark.parametrize(
    ("name", "mode", "status", "phrases"),
    [
        pytest.param(name, *rest, marks=shard_of(name))
        for name, *rest in [
            (
                "cuda10.0-cudnn7",
                "tensorflow-gpu",
                3,
                ["compute 8.6", "invoke build --stack cuda11.8-cudnn8-tf1"],
            ),
            ("cuda10.0-cudnn7-py27", "theano-gpu", 3, ["invoke build --stack cuda11.8-cudnn8-py27"]),
            ("cuda11.8-cudnn8", "theano-gpu-dnn", 0, []),
        ]
    ],
)
def test_an_ampere_card_is_refused_on_10_0_and_taken_on_11_8(
    containers, build, stand_in_from, name, mode, status, phrases
):
    tag = build("--stack", name)
    ampere = {"mounts": as_the_driver(stand_in_from(tag)), "environment": {"STAND_IN_CAPABILITY": "86"}}
    containers.run(tag, mode, "true", **ampere).expect(status, *phrases)


@pytest.mark.parametrize("name", each(name for name in WHOLE if "opencl" in STACKS[name].stack.verified))
def test_every_extra_verifies(containers, build, name):
    options = ["--stack", name, "--backends", "theano", "--extras", "opencl,pymc3,notebook"]
    tag = build(*options, "--tag", containers.tag())
    report = invoke("verify", "--image", tag, "--mode", "theano-cpu,theano-opencl", "--json").json
    assert report["ok"], rows(report, status="failed")
    assert {"glm", "notebook"} <= names(report, mode="theano-cpu", status="passed")
    assert {"glm", "train-step"} <= names(report, mode="theano-opencl", status="passed")


@pytest.mark.shard("extras")
def test_the_regression_is_a_benchmark_and_its_chains_share_a_device(containers, build):
    tag = build(
        "--cuda", "9.2", "--backends", "theano", "--extras", "opencl,pymc3", "--tag", containers.tag()
    )
    containers.run(tag, "theano-cpu", "bench", "--workload", "glm").expect(0, "Fastest: theano-cpu (glm")
    script = (
        "import pymc3 as pm\nwith pm.Model():\n pm.Normal('x')\n"
        " print(pm.sample(20, tune=0, step=pm.Metropolis(), cores=3, progressbar=False).nchains)"
    )
    done = containers.run(tag, "theano-opencl", "python", "-c", script).expect(0, "chains in one process")
    assert done.out == "3\n"


@pytest.mark.shard("extras")
def test_the_notebook_needs_its_token(containers, build):
    tag = build("--cuda", "9.2", "--backends", "theano", "--extras", "notebook", "--tag", containers.tag())
    port = str(free_port())
    options = {"network_mode": "host", "user": "4242", "environment": {"JUPYTER_TOKEN": ""}}
    server = containers.start(tag, "notebook", "--ip", "127.0.0.1", "--port", port, **options)
    session = requests.Session()
    session.trust_env = False

    def kernels(token):
        with suppress(requests.ConnectionError):
            return session.get(f"http://127.0.0.1:{port}/api/kernelspecs", params={"token": token})

    with session:
        wait_for(lambda: kernels("") is not None, "Jupyter")
        assert kernels("").status_code == 403
        token = server.logs().decode().partition("?token=")[2].split()[0]
        offered = set(kernels(token).json()["kernelspecs"])
    assert offered == {"python3", "theano-cpu", "theano-gpu", "theano-gpu-dnn"}


@pytest.mark.parametrize("name", each(BASE_ONLY))
def test_base_only_frameworks_train_on_the_cpu(containers, build, theano_image, tmp_path, name):
    stack, store = STACKS[name].stack, Store(paths.cache(), Progress())
    wheels = [p for p in STACKS[name].lock().packages if p.name.endswith("-gpu")]
    store.fetch(wheels)
    mounts = {"/out": tmp_path / "out"} | {f"/{p.file}:ro": store.path(p) for p in wheels}
    hollow = [
        "python",
        "/samples/base/hollow.py",
        stack.cuda,
        stack.cudnn_major,
        *(f"/{p.file}" for p in wheels),
    ]
    containers.run(theano_image, *hollow, mounts=mounts).expect(0)
    (tmp_path / "Dockerfile").write_text("FROM dlstrata-os:bookworm\nCOPY out /\n")
    base = containers.tag()
    command("docker", "build", "--network=none", "-t", base, tmp_path).expect(0)

    tag = build("--stack", name, "--base", base, "--tag", containers.tag())
    modes = ",".join(f"{backend}-cpu" for backend in stack.backends)
    report = invoke("verify", "--image", tag, "--mode", modes, "--json").json
    assert report["ok"], rows(report, status="failed")
    assert len(rows(report, name="train-step", status="passed")) == len(stack.backends)
