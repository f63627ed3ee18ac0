import re

import pytest
from support.cli import ROOT, invoke
from support.projects import write

from dlstrata.gpus.cards import Gpus, card_named
from dlstrata.planning import inputs, planner, ranking
from dlstrata.planning.plan import NoStack
from dlstrata.planning.request import Request
from dlstrata.stacks import catalog

TF = "import tensorflow as tf\ntf.contrib.slim\n"


def read(folder, files, day=None, gpu=None, **options):
    gpus = Gpus((card_named(gpu),)) if gpu else Gpus()
    return inputs.read(Request(write(folder, files, day), **options), gpus)


@pytest.mark.parametrize(
    ("files", "options", "stack", "criterion", "over"),
    [
        ({"a.py": "from keras import ops"}, {}, "cuda12.9-cudnn9", "files-that-load", "cuda9.2-cudnn7"),
        ({"a.py": TF}, {"day": "2020-01-01"}, "cuda10.0-cudnn7", "no-bridge", "cuda11.8-cudnn8-tf1"),
        ({"a.py": TF}, {"gpu": "RTX 5090"}, "cuda12.9-cudnn9-tf1", "gpu", "cuda9.2-cudnn7"),
        ({"a.py": TF}, {"command": ["python", "a.py"]}, "cuda9.2-cudnn7", "date", "cuda10.0-cudnn7"),
        ({"a.py": "import cntk"}, {}, "cuda9.2-cudnn7", "order", "cuda10.0-cudnn7"),
    ],
)
def test_the_deciding_criterion_is_named(tmp_path, files, options, stack, criterion, over):
    found = planner.detect(read(tmp_path, files, **options))
    decision = found["decided_by"]
    assert (found["stack"], decision["criterion"], decision["over"]) == (stack, criterion, over)


def test_nothing_is_decided_for_a_stack_that_was_named(tmp_path):
    given = read(tmp_path, {"a.py": "import keras"}, stack=catalog.by_name("cuda9.2-cudnn7"))
    assert planner.detect(given)["decided_by"] is None


def test_detect_prints_the_reason(tmp_path):
    done = invoke("detect", "--project", write(tmp_path, {"a.py": TF}), "--gpu", "RTX 5090")
    done.expect(0, "because:  it can use the card (gpu); next best is cuda9.2-cudnn7")


def test_code_that_no_stack_serves_gets_no_plan(tmp_path):
    given = read(tmp_path, {"a.py": "import caffe"})
    with pytest.raises(NoStack, match="no stack has Caffe"):
        planner.make(given)
    assert planner.detect(given)["stack"] is None


def test_the_manual_lists_the_criteria_in_their_order():
    section = (ROOT / "docs/planner.md").read_text().partition("## The stack\n")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `([\w-]+)` \|", section, re.MULTILINE)
    assert listed == [criterion.name for criterion in (*ranking.CRITERIA, ranking.TIE)]
