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
    now[0] = 20
    assert display.seconds_left == 30


def test_a_step_that_outlasts_its_estimate_does_not_stand_at_five_seconds():
    now, shown = [0], []
    display = BuildDisplay("it", 0, lambda: now[0])
    display.forecast(8)
    for now[0] in (5, 60, 180, 600):
        shown.append(str(display).removeprefix("Building it: about "))
    assert shown == ["5 s left", "20 s left", "60 s left", "3 min left"]


def test_waiting_for_another_build_is_said_and_uses_up_no_time():
    now = [0]
    display = BuildDisplay("it", 0, lambda: now[0])
    display.forecast(40)
    with display.waiting():
        now[0] = 900
        assert str(display) == "Building it: waiting for another build, then about 40 s"
    assert str(display) == "Building it: about 40 s left"


def test_the_time_left_follows_a_line_that_slows_down_or_stalls():
    now = [0]
    display = BuildDisplay("it", 1000_000_000, lambda: now[0])
    for now[0] in range(1, 71):
        display.received("a", min(now[0], 10) * 90_000_000 + max(now[0] - 10, 0) * 100_000)
    assert display.seconds_left == pytest.approx(940)
    display.received("a", 999_999_999)
    now[0] += 600
    assert display.seconds_left >= 200


def forecast_of_9_2(now):
    file = catalog.by_name("cuda9.2-cudnn7")
    return Forecast(plan.make(variant.choose(file, None, None, None), file.lock()), lambda: now[0])


def test_the_forecast_shrinks_as_stages_end():
    forecast = forecast_of_9_2([0])
    whole = forecast.seconds
    for line in ("#7 [cuda 1/1] RUN --mount=x", "#9 [theano 1/2] RUN y", "#8 DONE 1.0s", "#9 CACHED"):
        forecast.read(line)
    assert forecast.seconds == whole
    forecast.read("#7 CACHED")
    assert whole - forecast.seconds > 15


@pytest.mark.parametrize(
    "log",
    [
        ("#6 [keras 1/1] RUN x", "#6 CACHED", "#7 [cuda 1/1] RUN x", "#7 DONE 1s"),
        (
            "[3/9] STEP 1/3: FROM python AS keras",
            "--> Using cache 123",
            "[4/9] STEP 1/3: FROM python AS cuda",
            "[5/9] STEP 1/3: FROM python AS compiler",
        ),
    ],
    ids=["BuildKit", "Podman"],
)
def test_the_forecast_takes_the_pace_of_the_steps_that_ran(log):
    def left(waited, took):
        forecast = forecast_of_9_2(now := [0])
        now[0] += waited
        for line in log[:-1]:
            forecast.read(line)
        now[0] += took
        forecast.read(log[-1])
        return forecast.seconds

    assert 6 < left(0, 300) / left(0, 30) <= 10
    assert left(500, 30) == left(0, 30)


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
