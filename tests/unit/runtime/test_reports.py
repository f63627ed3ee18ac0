import pytest
from runtime.commands import bench, verify
from runtime.process import cache


def row(mode, status="passed", kind="cpu", name="exp", **more):
    extra = {"device": {"kind": kind, "name": "X"}} if status == "passed" else {"reason": "why"}
    return {"mode": mode, "name": name, "status": status, **extra, **more}


CPU, GPU = row("theano-cpu"), row("theano-gpu", kind="gpu")
NO_GPU = row("cntk-gpu", "skipped")


@pytest.mark.parametrize(
    ("rows", "require_gpu", "status"),
    [
        ([CPU, NO_GPU], False, 0),
        ([CPU, NO_GPU], True, 3),
        ([NO_GPU], False, 3),
        ([], False, 3),
        ([GPU, row("theano-gpu", "skipped", name="fft")], True, 0),
        ([GPU, NO_GPU], True, 3),
        ([row("theano-opencl"), row("gpu-path")], True, 3),
        ([row("theano-opencl", kind="gpu")], True, 0),
        ([row("cntk-cpu", "failed"), NO_GPU], True, 1),
    ],
)
def test_verify_status(rows, require_gpu, status):
    assert verify.conclude(rows, require_gpu)[0] == status


def test_speed_up_is_over_the_same_backends_cpu_and_a_wrong_mode_cannot_win():
    rows = [
        row("theano-cpu", name="mnist", samples_per_s=100),
        row("theano-cpu", name="exp", samples_per_s=1e9),
        row("theano-gpu", name="mnist", samples_per_s=450),
        row("cntk-gpu", name="mnist", samples_per_s=900),
        row("cntk-gpu", "failed"),
    ]
    bench.add_speedups(rows)
    assert [r.get("speedup") for r in rows] == [1, 1, 4.5, None, None]
    assert bench.fastest(rows) is rows[2]


def test_a_held_cache_slot_is_not_given_out_again(tmp_path):
    shipped = tmp_path / "shipped"
    (shipped / "tmpa").mkdir(parents=True)
    for name in ("id", "tmpa/key.pkl", "tmpa/m.so"):
        (shipped / name).write_text("x")
    slots = [cache.claim_theano_slot(str(tmp_path), str(shipped)) for _ in range(2)]
    assert slots[0] != slots[1]
    for slot in slots:
        assert (tmp_path / slot / "tmpa/m.so").is_symlink()
        assert not (tmp_path / slot / "tmpa/key.pkl").is_symlink()
