"""How the benchmark scores. No real card is at hand, so scripted sides report what one would."""

import json
import sys
import time

import numpy as np
import pytest

from benchmarks.against_pytorch import report, workloads
from benchmarks.against_pytorch.contest import PYTORCH, Contest, Entrant, Heat
from benchmarks.against_pytorch.scoring import EXPECTED
from benchmarks.against_pytorch.workers import Worker

RIGHT = EXPECTED["full"]["convnet"]
CARD = {"kind": "gpu", "name": "A card"}
SIDE = """
import json, sys, time
answers, log, mode = json.loads(sys.argv[1]), *sys.argv[2:]
print("Welcome to this machine", flush=True)
for line in sys.stdin:
    method = json.loads(line)[0]
    with open(log, "a") as stream:
        print(mode, method, file=stream)
    if answers[method] == "hang":
        time.sleep(600)
    if answers[method] == "crash":
        sys.exit("out of memory")
    print(json.dumps(answers[method]), flush=True)
"""


def answers(steps=100, device=CARD, weights=RIGHT["weights"], error=1e-7, loss=0.1, **more):
    ops = [{"name": "Add", "calls": 9, "host_ms": 1}, {"name": "Conv", "calls": 2, "host_ms": 3}]
    return {
        "start": {},
        "prepare": {"device": device, "batch": 128, "weights": weights, "float32_error": error},
        "check": {"losses": RIGHT["losses"]},
        "turn": {"steps": steps, "seconds": 0.5, "loss": loss},
        "profile": {"ops": ops, "python": ops},
        **more,
    }


@pytest.fixture
def contest(tmp_path):
    def run(*modes, peer=None, is_fast=False, seconds=300):
        def entrant(mode, script, target):
            command = [sys.executable, "-c", SIDE, json.dumps(script), tmp_path / "log", mode]
            return Entrant(mode, "convnet", is_fast, Worker(command), target)

        ours = [entrant(f"mode{number}", script, 0.7) for number, script in enumerate(modes)]
        everyone = [*ours, entrant(PYTORCH, peer or answers(), None)]
        try:
            Contest([Heat(ours, everyone[-1])], "full", time.monotonic() + seconds, lambda: None).run()
        finally:
            for one in everyone:
                one.worker.stop()
        return [one.row for one in everyone]

    return run


def test_each_mode_gets_its_rate_ratio_and_verdict(contest):
    rows = contest(answers(steps=80), answers(steps=50))
    assert [row["samples_per_s"] for row in rows] == [20480, 12800, 25600]
    assert [(row.get("ratio"), row.get("met")) for row in rows] == [(0.8, True), (0.5, False), (None, None)]
    assert report.conclude(rows) == (0, "3 passed, 0 failed, 0 skipped. 1 of 2 targets were met.")
    lines = list(report.lines(rows))
    assert lines[1] == "  Conv: 2 calls, 3.00 ms on the host"
    assert "12,800 samples/s on A card, 0.50 times PyTorch (0.50 to 0.50), target 0.7: missed" in lines[-2]


def test_the_sides_take_turns_at_going_first_once_all_have_compiled(contest, tmp_path):
    contest(answers(), answers())
    log = (tmp_path / "log").read_text().splitlines()
    turns = [line.split()[0] for line in log if line.endswith("turn")]
    assert turns[:4] == ["mode0", PYTORCH, PYTORCH, "mode0"]
    assert log.index("mode1 prepare") < log.index("mode0 turn")


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        (answers(weights=RIGHT["weights"] + 1), "weights in place of"),
        (answers(error=4.9e-4), "true float32"),
        (answers(error=float("nan")), "true float32"),
        (answers(check={"losses": [RIGHT["losses"][0] * 1.001, *RIGHT["losses"][1:]]}), "loss of step 1"),
        (answers(check={"losses": [*RIGHT["losses"][:2], RIGHT["losses"][1]]}), "loss of step 3"),
        (answers(check={"losses": [float("nan")] * 3}), "loss of step 1"),
        (answers(loss=float("nan")), "did not learn"),
        (answers(loss=9), "did not learn"),
        (answers(turn="crash"), "exited with 1: out of memory"),
    ],
)
def test_a_wrong_side_gets_no_score(contest, wrong, reason):
    ours, other, _ = rows = contest(wrong, answers())
    assert (ours["status"], report.conclude(rows)[0], other["ratio"]) == ("failed", 1, 1)
    assert reason in ours["reason"]
    assert not {"samples_per_s", "ratio"} & set(ours)
    ours, peer = contest(answers(), peer=wrong)
    assert (peer["status"], "samples_per_s" in peer, "ratio" in ours) == ("failed", False, False)


def test_only_the_fast_pass_may_round_more(contest):
    ours, _ = contest(answers(error=4.9e-4), is_fast=True)
    assert report.result(ours).endswith("reduced precision")


@pytest.mark.parametrize(
    "device", [{"kind": "cpu", "name": "CPU"}, {"kind": "gpu", "name": "Emulated GPU 0"}]
)
def test_off_a_real_card_there_are_only_counts(contest, device):
    for rows, off in [
        (contest(answers(device=device)), 0),
        (contest(answers(), peer=answers(device=device)), 1),
    ]:
        assert (rows[off]["status"], "samples_per_s" in rows[off], "ratio" in rows[0]) == (
            "passed",
            False,
            False,
        )
        assert rows[off]["profile"] == {"ops": [{"name": "Add", "calls": 9}, {"name": "Conv", "calls": 2}]}


def test_two_kinds_of_card_give_no_ratio(contest):
    ours, _ = contest(answers(), peer=answers(device=dict(CARD, name="Another card")))
    assert (ours["status"], "ratio" in ours) == ("passed", False)


def test_a_side_that_never_compiles_leaves_the_others_their_turns(contest):
    late, other, _ = contest(answers(prepare="hang"), answers(), seconds=9)
    assert (late["reason"], other["ratio"]) == ("the time ran out; give more with --seconds", 1)


@pytest.mark.parametrize(("dropped_bits", "error"), [(0, 0), (13, 4.9e-4)])
@pytest.mark.parametrize("rounded", ["matmul", "conv2d"])
def test_the_probe_tells_tf32_from_float32(dropped_bits, error, rounded):
    def inputs(name, arrays):
        bits = dropped_bits if name == rounded else 0
        return [(array.view("uint32") >> bits << bits).view("float32") for array in arrays]

    def conv2d(*arrays):
        images, kernels = inputs("conv2d", arrays)
        return np.tensordot(images[:, :, :3, :3], kernels, ([1, 2, 3], [1, 2, 3]))

    found = workloads.float32_error(lambda *arrays: np.dot(*inputs("matmul", arrays)), conv2d)
    assert found == pytest.approx(error, abs=1e-5)
