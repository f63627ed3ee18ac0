import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.cli import command, invoke

from dlstrata import errors
from dlstrata.cli.selection import split_packages
from dlstrata.reports import junit, schema


@pytest.fixture(autouse=True)
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("build --cuda 9.1", "The pairs are"),
        ("build", "Choose one of --cuda"),
        ("build --cuda 9.2 --all", "Choose one of --cuda"),
        ("build --cuda", "needed value"),
        ("build --cuda 9.2 --bogus", "--help TASK"),
        ("biuld", "The tasks: "),
        ("build --cuda 9.2 --dry", "no dry run"),
        ("build --cuda 9.2 --tag Upper", "not an image reference"),
        ("build --cuda 9.2 --tag a@sha256:" + "0" * 64, "cannot hold a digest"),
        ("build --cuda 9.2 --base a --os b", "Leave one of them out"),
        ("build --stack nowhere.toml", "neither a stack nor a file"),
        ("verify --image a --cuda 9.2", "Leave out the options"),
        ("verify --cuda 9.2 --junit /no/such/x.xml", "Cannot write --junit"),
        ("bench --cuda 9.2 --data /no/such", "does not exist"),
        ("publish --cuda 9.2", "Give --repository HOST/NAME"),
        ("publish --cuda 9.2 --repository team/name", "Give --repository HOST/NAME"),
        ("publish --cuda 9.2 --repository localhost/name:tag", "Give --repository HOST/NAME"),
        ("bundle --cuda 9.2", "--output FILE"),
        ("build --bundle /no/such", "is not a file"),
        ("build --bundle x --cuda 9.2", "names its own stack"),
        ("run", "Put the command after --"),
        ("run --mode gpu -- true", "There is no mode"),
        ("run --workdir .. -- true", "is not a folder in"),
        ("run --mount /no/such:/x -- true", "a source that exists"),
    ],
)
def test_wrong_usage_exits_2(words, message):
    invoke(*words.split()).expect(2, message)


@pytest.mark.parametrize("words", ["build --cuda 9.2", "verify --cuda 9.2", "bench --image x", "clean"])
def test_no_engine_exits_3(words):
    invoke(*words.split()).expect(3, "No Docker engine answers", "scripts/engine")


def test_one_stacks_failure_hides_no_other():
    images = invoke("build", "--all", "--backends", "cntk", "--json").expect(2).json["images"]
    reasons = {image["stack"]: image["error"] for image in images}
    assert "cannot have cntk" in reasons["cuda11.8-cudnn8"]
    assert "No Docker engine" in reasons["cuda9.2-cudnn7"]


def test_a_stale_lock_fails_the_check_and_stops_a_build(tmp_path):
    stack = tmp_path / "mine.toml"
    stack.write_text('format = 1\nextends = "cuda9.2-cudnn7"\n')
    invoke("lock", "--check", "--stack", stack).expect(1, "has no lock")
    shipped = invoke("lock", "--check", "--cuda", "9.2", "--json").expect(0).json["locks"][0]["lock"]
    stack.with_suffix(".lock").write_bytes(Path(shipped).read_bytes())
    invoke("lock", "--check", "--stack", stack).expect(0)
    stack.write_text(stack.read_text() + 'layers.packages.pypi.toolz = "*"\n')
    invoke("lock", "--check", "--stack", stack).expect(1, "is stale", f"invoke lock --stack {stack}")
    invoke("build", "--stack", stack).expect(2, "is stale")


def test_the_installed_command_is_the_same_collection():
    installed = command(Path(sys.executable).with_name("dlstrata"), "stacks", "--json").expect(0).json
    assert installed == invoke("stacks", "--json").json
    row = next(row for row in installed["stacks"] if row["name"] == "cuda11.8-cudnn8")
    assert [row["versions"][backend]["keras"] for backend in row["backends"]] == ["2.3.1", "2.14.0"]


def test_a_failure_outranks_a_lack():
    assert [errors.worst(statuses) for statuses in ([], [0, 3], [3, 1, 0])] == [0, 3, 1]


def test_junit_shows_failures_skips_and_a_missing_gpu():
    rows = [
        {"mode": "theano-cpu", "name": "exp", "status": "failed", "reason": "a <crash>\x1b\x00"},
        {"mode": "theano-gpu", "name": "exp", "status": "skipped", "reason": "no driver"},
    ]
    reports = [
        schema.Report.model_validate(
            {"schema": 1, "ok": False, "stack": "s", "results": kept, "summary": "no GPU"}
        )
        for kept in (rows, rows[1:])
    ]
    broken, no_gpu = ElementTree.fromstring(junit.render(reports))
    assert broken.find("testcase/failure").get("message").startswith("a <crash>")
    assert (broken.get("failures"), broken.get("skipped"), broken.get("errors")) == ("1", "1", "0")
    assert no_gpu.find("testcase/error").get("message") == "no GPU"


def test_packages_are_split_only_between_requirements():
    assert split_packages(["a[x,y]>1,<2,b[z],./c.whl", "d"]) == ["a[x,y]>1,<2", "b[z]", "./c.whl", "d"]
