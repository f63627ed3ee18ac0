import json

import pytest
from support.cli import invoke
from support.containers import rows

# The baked-in digits again, in the two formats that --data reads, with every label moved up by one.
WRITE_DATA = """
import gzip, struct, numpy as np
from dlstrata_runtime.selftest import digits
sets = [((x[::3, :, :, 0] * 255).astype("uint8"), (y[::3] + 1) % 10) for x, y in digits.load()]
(x, y), (held, answers) = sets
np.savez("/out/wrong.npz", x_train=x, y_train=y, x_test=held, y_test=(answers + 1) % 10)
for part, arrays in zip(["TRAIN", "t10k"], sets):
    for kind, array in zip(["images-idx3", "labels.idx1"], arrays):
        with gzip.open("/out/%s-%s-ubyte.gz" % (part, kind), "wb") as stream:
            stream.write(struct.pack(">%dI" % (array.ndim + 1), 2048 + array.ndim, *array.shape))
            stream.write(array.astype("uint8").tobytes())
"""


@pytest.mark.parametrize(
    ("options", "accuracy"),
    [(["--epochs", "1"], 0.8), pytest.param([], 0.9, marks=pytest.mark.shard("training"))],
)
def test_every_backend_trains_on_real_digits(containers, image, options, accuracy):
    report = containers.run(image, "bench", "--json", *options).expect(0).json
    scored = rows(report, status="passed")
    assert len(scored) == 9
    assert all(row["first_step_s"] > 0 < row["samples_per_s"] and row["spread"] >= 0 for row in scored)
    trained = rows(report, name="mnist", status="passed")
    assert [row["accuracy"] >= accuracy for row in trained] == [True] * 3
    assert report["fastest"] == max(trained, key=lambda row: row["samples_per_s"])["mode"]


def test_the_table_names_the_fastest_mode(containers, image):
    done = containers.run(image, "bench", "--mode", "cntk-cpu", "--workload", "exp")
    done.expect(0, "first step", "+/-", "1.00x", "Fastest: cntk-cpu")


def test_a_regression_fails_and_the_modes_are_drawn(image, tmp_path):
    options = ["bench", "--image", image, "--mode", "cntk-cpu", "--workload", "exp", "--json"]
    report = invoke(*options, "--plot", tmp_path / "plot.svg").expect(0).json
    assert "cntk-cpu" in (tmp_path / "plot.svg").read_text()
    report["results"][0]["samples_per_s"] *= 1000
    (tmp_path / "old.json").write_text(json.dumps(report))
    again = invoke(*options, "--compare", tmp_path / "old.json").expect(1, "REGRESSION").json
    assert (again["ok"], len(again["regressions"])) == (False, 1)


@pytest.mark.shard("training")
def test_the_users_data_is_what_is_trained_on_and_scored(containers, image, tmp_path):
    containers.run(image, "cntk-cpu", "python", "-c", WRITE_DATA, mounts={"/out": tmp_path}).expect(0)
    options = ["--image", image, "--mode", "cntk-cpu", "--workload", "mnist"]
    invoke("bench", *options, "--epochs", "4", "--data", tmp_path).expect(0, "Fastest: cntk-cpu")
    invoke("bench", *options, "--epochs", "1", "--data", tmp_path / "wrong.npz").expect(1, "did not learn")
