"""`doctor` on a login node, with the real Apptainer and the real Slurm."""

import pytest
from support.cli import INVOKE

pytestmark = pytest.mark.shard("clusters")


def findings(done):
    return {found["name"]: found for found in done.json["findings"]}


def test_a_login_node_has_no_problem(cluster):
    site = {"APPTAINER_BIND": "/missing", "SINFO_PARTITION": "short"}
    done = cluster.login.invoke("doctor", "--json", env=site).expect(0)
    found = findings(done)
    assert {found[name]["status"] for name in ("engine", "apptainer", "fuse", "slurm", "gpu")} == {"ok"}
    assert found["partition main"]["found"] == "v100 (compute 7.0); time limit infinite; the default"
    assert "for main, short: `invoke export --project DIR --gpu v100 " in done.json["next_steps"][-1]
    cluster.login.invoke("doctor").expect(0, "invoke run --image NAME.sif", "invoke submit --image NAME.sif")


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
