import json

import pytest
from support.cli import invoke
from support.saved import SAVED_AS

from dlstrata.cli.output.plot import plotter
from dlstrata.reports import compare
from dlstrata.reports.schema import Report


def report(rate, spread=0.01, first=2.0, mode="theano-cpu"):
    row = {"mode": mode, "name": "mnist", "status": "passed" if rate else "failed"}
    row |= {"samples_per_s": rate, "spread": spread, "first_step_s": first}
    return Report.model_validate({"schema": 1, "ok": True, "stack": "s", "results": [row]})


@pytest.mark.parametrize(
    ("new", "regressed"),
    [
        (report(95), False),
        (report(200), False),
        (report(80), True),
        (report(80, spread=0.2), False),
        (report(100, first=2.9), False),
        (report(100, first=9), True),
        (report(None), True),
    ],
)
def test_only_a_loss_beyond_the_noise_is_a_regression(new, regressed):
    assert [change.regressed for change in compare.compare([report(100)], new)] == [regressed]


@pytest.mark.parametrize("saved", SAVED_AS)
def test_an_earlier_report_is_read_however_it_was_saved(tmp_path, saved):
    several = {"schema": 1, "reports": [report(100).to_json()]}
    (tmp_path / "old").write_bytes(SAVED_AS[saved](json.dumps(several, indent=1)))
    assert compare.read(tmp_path / "old") == [report(100)]


def test_bad_options_show_before_anything_runs(tmp_path):
    (tmp_path / "old").write_text(json.dumps(report(None).to_json()))
    invoke("bench", "--image", "x", "--compare", tmp_path / "old").expect(2, "holds no score")
    invoke("bench", "--image", "x", "--plot", tmp_path / "a.doc").expect(2, ".svg, .png")


def test_the_plot_shows_each_mode_with_its_rate(tmp_path):
    plotter(str(tmp_path / "plot.SVG"))([report(1234), report(56, mode="cntk-cpu")])
    drawn = (tmp_path / "plot.SVG").read_text()
    assert all(f"{text}</text>" in drawn for text in ("theano-cpu", "cntk-cpu", "1,234", "56", "mnist"))
