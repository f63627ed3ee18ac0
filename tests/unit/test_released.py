"""What earlier releases offered still works. tests/released holds their files, exactly as they wrote them."""

import json
import shutil

import pytest
from support.cli import ROOT, invoke

from dlstrata.cli.program import collection_for_invoke
from dlstrata.errors import BadInput
from dlstrata.export import output_folder
from dlstrata.reports import compare
from dlstrata.reports.schema import Report

RELEASED = ROOT / "tests/released"


def lines(pattern):
    return [line.split() for path in RELEASED.glob(pattern) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("line", lines("*/options.txt"), ids=lambda line: line[0])
def test_every_option_is_accepted(line):
    (parser,) = [context for context in collection_for_invoke().to_contexts() if context.name == line[0]]
    assert set(line[1:]) - set(parser.flags) == set()


def fields(value, path=""):
    """Yield the path of each field. A list's items share one."""
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        for one in item if isinstance(item, list) else [item]:
            yield from fields(one, f"{path}.{key}")


def test_detect_says_what_the_second_release_said(tmp_path):
    stored = json.loads((RELEASED / "e618ace/detect.json").read_text())
    project = shutil.copytree(RELEASED / "e618ace/saved-project", tmp_path / "project")
    found = invoke("detect", "--project", project, "--json").expect(0).json
    assert {key: found[key] for key in stored} | {"stack_file": stored["stack_file"]} == stored


@pytest.mark.parametrize(
    ("name", "words"), [("doctor-gpu", ["--gpu", "RTX 3090"]), ("doctor-log", ["--log", "log"])]
)
def test_doctor_keeps_its_fields(tmp_path, name, words):
    (tmp_path / "log").write_text("ValueError: bad marshal data (unknown type code)")
    stored = json.loads((RELEASED / f"e618ace/{name}.json").read_text())
    assert set(fields(stored)) <= set(fields(invoke("doctor", *words, "--json", cwd=tmp_path).json))


def test_an_export_of_the_second_release_can_be_replaced(tmp_path):
    output_folder.check(shutil.copytree(RELEASED / "e618ace/exported-project", tmp_path / "out"))
    (tmp_path / "out/Dockerfile").write_text("An edit.")
    with pytest.raises(BadInput, match="Dockerfile would be lost"):
        output_folder.check(tmp_path / "out")


def test_the_reports_of_the_second_release_open_whole():
    for name in ("bench.json", "verify.json"):
        stored = json.loads((RELEASED / "e618ace" / name).read_text())
        for report in stored.get("reports", [stored]):
            assert Report.model_validate(report).to_json() == report


def test_a_stored_report_opens():
    (report,) = compare.read(RELEASED / "b5ea685/bench.json")
    assert [(result.name, result.samples_per_s) for result in report.results] == [("exp", 1983.7)]
