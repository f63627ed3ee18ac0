import pytest

from dlstrata.build import plan
from dlstrata.build.forecast import Forecast
from dlstrata.cli.output.build_display import BuildDisplay
from dlstrata.cli.output.console import Terminal
from dlstrata.errors import Failed
from dlstrata.stacks import catalog, variant


def test_the_time_left_follows_the_downloads_and_then_the_steps():
    now = [0]
    display = BuildDisplay("it", 100_000_000, lambda: now[0])
    display.forecast(40)
    now[0] = 10
    display.received("a", 20_000_000)
    display.received("b", 5_000_000)
    assert str(display) == "Building it: 25.0 MB of 100.0 MB downloaded, about 70 s left"
    display.received("a", 95_000_000)
    assert display.seconds_left == 30
    now[0] = 500
    assert display.seconds_left > 0


def test_the_forecast_shrinks_as_stages_end():
    file = catalog.by_name("cuda9.2-cudnn7")
    forecast = Forecast(plan.make(variant.choose(file, None, None, None), file.lock()))
    whole = forecast.seconds
    for line in ("#7 [cuda 1/1] RUN --mount=x", "#9 [theano-cache 2/2] RUN y", "#8 DONE 1.0s"):
        forecast.read(line)
    assert forecast.seconds == whole
    forecast.read("#7 DONE 30.1s")
    assert whole - forecast.seconds > 15


@pytest.mark.parametrize("fails", [False, True])
def test_a_brief_build_shows_its_log_only_if_it_fails(capsys, monkeypatch, fails):
    monkeypatch.delenv("BUILDKIT_PROGRESS", raising=False)
    terminal = Terminal(brief=True)
    try:
        with terminal.building("it", 9_000_000) as forecast, terminal.transfer("big.whl", 9_000_000):
            forecast(20)
            terminal.output("#7 [cuda 1/1] RUN")
            if fails:
                raise Failed("it broke")
    except Failed:
        pass
    line = "Building it: 0 bytes of 9.0 MB downloaded, about 20 s left"
    assert capsys.readouterr().err.splitlines() == [line, *["#7 [cuda 1/1] RUN"] * fails]
