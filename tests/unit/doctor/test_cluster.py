"""`doctor` on machines that are described, or that have stand-ins for Apptainer and sinfo."""

from dataclasses import replace

import pytest

from dlstrata.doctor import checks, cluster, cluster_checks
from dlstrata.doctor.cluster import ApptainerFacts, Partition
from dlstrata.doctor.host import EngineFacts, Host
from dlstrata.gpus.cards import Card, Gpus

WORKING = ApptainerFacts("apptainer 1.4.5", is_on_path=True, has_fuse=False, starts_by="setuid")
OWN_COPY = replace(WORKING, is_on_path=False)
REFUSING = replace(WORKING, starts_by=None, refusal="ERROR : Failed to create user namespace: not allowed")
DOCKER = EngineFacts("28.5.2", "x86_64", True, True, "CDI", None)
LISTING = """\
cpu*|up|2-00:00:00|(null)
gpu|up|1-00:00:00|gpu:v100:4(S:0-1)
gpu|up|1-00:00:00|gpu:nvidia_a100-sxm4-80gb:4(S:0,1),gpu:v100:2,shard:v100:8
old|down|infinite|gpu:rtx_2080_ti:8
any|up|4:00:00|gpu:2
"""
LOGIN = Host("No Docker engine answers.", Gpus(), True, "x86_64", 10**11, (), False, WORKING)
LOGIN = replace(LOGIN, slurm=cluster.parse_partitions(LISTING))


def faults(host):
    return {found.name: found.status for found in checks.of_host(host) if found.status != "ok"}


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("resources", "types"),
    [
        ("(null)", ()),
        ("gpu:4", ("",)),
        ("gpu:4(S:0-1)", ("",)),
        ("gpu:2080:4", ("2080",)),
        ("gpu:1080ti:4", ("1080ti",)),
        ("gpu:a100_3g.20gb:2(S:0),gpu:A100:1", ("a100_3g.20gb", "A100")),
        ("gpu:no_consume:1,gpumem:11G,mps:t4:100", ("",)),
        ("gpu:$(id):1", ("",)),
    ],
)
def test_the_types_of_a_partitions_gpus(resources, types):
    listing = f"a site's banner\nmain*|up|1:00|{resources}\n"
    assert cluster.parse_partitions(listing) == (Partition("main", True, "up", "1:00", types),)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {}),
        ({"apptainer": OWN_COPY}, {}),
        ({"expects_engine": True}, {"engine": "warning"}),
        ({"expects_engine": True, "apptainer": OWN_COPY}, {"engine": "problem"}),
        ({"apptainer": None}, {"engine": "problem", "apptainer": "warning"}),
        ({"apptainer": REFUSING}, {"engine": "problem", "apptainer": "problem"}),
        ({"apptainer": REFUSING, "engine": DOCKER}, {"apptainer": "warning"}),
        ({"slurm": "sinfo gave no answer in 10 s"}, {"slurm": "warning", "gpu": "warning"}),
        ({"gpus": Gpus(problem="it couldn't communicate with the NVIDIA driver")}, {"driver": "warning"}),
        ({"gpus": Gpus(problem="NVML: Driver/library version mismatch")}, {"driver": "problem"}),
    ],
)
def test_apptainer_excuses_a_missing_engine_only_if_it_works(changes, expected):
    host = replace(LOGIN, **{"slurm": LOGIN.slurm[:2], **changes})
    assert faults(host) == expected
    assert all(found.remedy for found in checks.of_host(host) if found.status != "ok")


def test_each_partition_gets_the_export_for_its_cards():
    assert faults(LOGIN) == {"partition old": "warning", "partition any": "warning"}
    steps = cluster_checks.next_steps(replace(LOGIN, gpus=Gpus((Card("T4", "7.5"),) * 2)))
    assert [step.partition(", for ")[2] for step in steps[2:]] == [
        "gpu: `invoke export --project DIR --gpu v100 --gpu nvidia_a100-sxm4-80gb --output NAME.sif`.",
        "old: `invoke export --project DIR --gpu rtx_2080_ti --output NAME.sif`.",
        "this machine: `invoke export --project DIR --gpu 7.5 --output NAME.sif`.",
    ]
    assert "--gpu CARD" in cluster_checks.next_steps(replace(LOGIN, slurm=LOGIN.slurm[-1:]))[-1]
    assert cluster_checks.next_steps(replace(LOGIN, engine=DOCKER, slurm=None)) == []


def test_a_refusal_of_apptainer_gets_its_cure(program):
    said = (
        r"INFO   : A note\n\033[91mERROR  : Could not write info to setgroups: Permission denied\nERROR  : b"
    )
    program(
        "apptainer", f'[ "$1" = --version ] && exec echo apptainer version 1.3.3\nprintf "{said}" >&2; exit 1'
    )
    (found,) = cluster_checks.apptainer(replace(LOGIN, apptainer=cluster.apptainer()))
    assert found.found.startswith("apptainer 1.3.3 starts no container: ERROR : Could not write")
    assert "AppArmor profile" in found.remedy


def test_a_slurm_that_hangs_or_fails_is_reported(program, monkeypatch):
    assert cluster.slurm() is None
    program("sinfo", "echo slurm_load_partitions: Unable to contact slurm controller >&2; exit 1")
    assert cluster.slurm() == "slurm_load_partitions: Unable to contact slurm controller"
    monkeypatch.setattr(cluster, "SLURM_PATIENCE", 0.2)
    program("sinfo", "exec sleep 600")
    assert cluster.slurm() == "sinfo gave no answer in 0.2 s"
