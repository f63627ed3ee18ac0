"""`doctor` for an ordinary user of the real Apptainer and Slurm, or of the real Podman."""

import pytest
from support.cli import INVOKE
from support.podman import cdi_gpu, podman_machine


def findings(done):
    return {found["name"]: found for found in done.json["findings"]}


@pytest.mark.shard("clusters")
def test_a_login_node_has_no_problem(cluster):
    site = {"APPTAINER_BIND": "/missing", "SINFO_PARTITION": "short"}
    done = cluster.login.invoke("doctor", "--json", env=site).expect(0)
    found = findings(done)
    assert {found[name]["status"] for name in ("engine", "apptainer", "fuse", "slurm", "gpu")} == {"ok"}
    assert found["partition main"]["found"] == "v100 (compute 7.0); time limit infinite; the default"
    assert "for main, short: `invoke export --project DIR --gpu v100 " in done.json["next_steps"][-1]
    cluster.login.invoke("doctor").expect(0, "invoke run --image NAME.sif", "invoke submit --image NAME.sif")


@pytest.mark.shard("clusters")
def test_a_machine_without_user_namespaces_has_one(cluster):
    # The limit is that of a new user namespace, and so holds for this command alone.
    limited = (
        "unshare",
        "--map-root-user",
        "sh",
        "-c",
        'echo 0 >/proc/sys/user/max_user_namespaces; "$@"',
        "-",
    )
    found = findings(cluster.login.run(*limited, *INVOKE, "doctor", "--json").expect(3))["apptainer"]
    assert found["status"] == "problem"
    assert "apptainer-suid" in found["remedy"]


@pytest.mark.shard("podman")
@pytest.mark.parametrize("driver", ["overlay", "vfs"])
def test_podman_is_an_engine(driver):
    with podman_machine(driver) as made:
        without = findings(made.invoke("doctor", "--json").expect(0))
        with cdi_gpu(made, {}, {"CARD": "none"}):
            assert findings(made.invoke("doctor", "--json"))["gpu toolkit"]["found"] == "CDI"
    assert without["engine"]["found"].startswith("Podman ")
    assert without["gpu toolkit"]["found"] == "absent"
    assert ("storage" in without) == (driver == "vfs")
