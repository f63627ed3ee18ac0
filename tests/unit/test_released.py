"""What earlier releases offered still works. tests/released holds their files, exactly as they wrote them."""

import sys
from functools import reduce
from importlib import import_module

import pytest
from support.cli import ROOT, command

from dlstrata.cli.program import collection_for_invoke
from dlstrata.reports import compare

RELEASED = ROOT / "tests/released"


def lines(pattern):
    return [line.split() for path in RELEASED.glob(pattern) for line in path.read_text().splitlines()]


def test_the_released_script_runs():
    command(sys.executable, "-W", "error", RELEASED / "b5ea685/imports.py").expect(0)


@pytest.mark.parametrize("line", lines("*-names.txt"), ids=lambda line: line[0])
def test_every_public_name_is_still_there(line):
    module = import_module(line[0])
    assert module.__name__ == line[0]
    for name in line[1:]:
        assert reduce(getattr, name.split("."), module) is not None


def test_an_old_path_gives_the_same_classes():
    from dlstrata.adapters.store import Store as Old

    from dlstrata.downloads.store import Store

    assert Old is Store


@pytest.mark.parametrize("line", lines("*/options.txt"), ids=lambda line: line[0])
def test_every_option_is_accepted(line):
    (parser,) = [context for context in collection_for_invoke().to_contexts() if context.name == line[0]]
    assert set(line[1:]) - set(parser.flags) == set()


def test_a_stored_report_opens():
    (report,) = compare.read(RELEASED / "b5ea685/bench.json")
    assert [(result.name, result.samples_per_s) for result in report.results] == [("exp", 1983.7)]
