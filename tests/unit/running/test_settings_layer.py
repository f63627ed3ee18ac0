"""What goes into the top layer of a project's image, and into its description."""

import pytest
from support.projects import write

from dlstrata.errors import BadInput
from dlstrata.gpus.cards import Card, Gpus, card_named
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.running import settings_layer, standalone

STEPS = "/opt/dlstrata/project/steps.sh"


@pytest.fixture
def plan(tmp_path):
    def make(files, cards=(), **options):
        project = write(tmp_path / "leafnet", {"a.py": "import theano", "rows.csv": "1", **files})
        return planner.make(inputs.read(Request(project, ["python", "a.py"], **options), Gpus(cards)))

    return make


def test_nothing_of_the_user_or_the_machine_is_in_the_layer(plan, tmp_path):
    given = ["SEED=8", "THEANORC=/home/me/rc", "PYTHONIOENCODING=ascii", "PYTHONPATH=/mine", "MPLBACKEND=pdf"]
    files = {"Dockerfile": "FROM x\nENV SEED=7"}
    own = plan(files, environment=given, mounts=[f"{tmp_path}:/data"], host_environment={"TERM": "xterm"})
    assert settings_layer.make(own, False) == settings_layer.make(plan(files), False)
    assert settings_layer.make(own, False).variables["SEED"] == "7"


@pytest.mark.parametrize(
    ("variable", "is_held"),
    [
        *(
            (one, False)
            for one in ("WANDB_API_KEY=a", "HF_TOKEN=a", "DB_PASS=a", "AUTH=a", "HOOK=https://a.invalid/b")
        ),
        *((one, True) for one in ("KEYPOINTS=17", "TOKENIZER=bpe", "NUM_PASSES=2", "LOWPASS=40", "AUTHOR=a")),
    ],
)
def test_a_variable_is_left_out_only_if_it_may_be_a_secret_and_the_image_says_so(plan, variable, is_held):
    layer, name = (
        settings_layer.make(plan({"Dockerfile": f"FROM x\nENV {variable}"}), False),
        variable.split("=")[0],
    )
    assert (name in layer.variables, layer.files[STEPS]) == (
        is_held,
        "" if is_held else f"lacks_variable {name}\n",
    )


def test_a_file_that_may_only_be_read_gets_no_link(plan):
    layer = settings_layer.make(plan({"a.py": "import theano\nopen('/home/ada/rows.csv')"}), False)
    assert (layer.links, layer.files[STEPS]) == ({}, "lacks_mount /home/ada/rows.csv /work/rows.csv\n")


def test_the_notebook_keeps_its_own_plots(plan):
    assert ["MPLBACKEND" in settings_layer.make(plan({}), has).variables for has in (False, True)] == [
        True,
        False,
    ]


def test_the_description_serves_another_machine(plan):
    cards = (card_named("V100"), Card("A card of no table", "7.0"), Card("Unknown", None))
    packages = [
        "six<2",
        "git+https://me:hunter2@example.invalid/tool.git",
        "/home/me/net-1.0-py3-none-any.whl",
    ]
    made = plan({"src/a.py": "import theano"}, cards, packages=packages, mode="theano-gpu", workdir="src")
    setup = {"curl https://me:hunter2@example.invalid/\udcff": ["/work/\udcff"]}
    label = standalone.label(made, made.selection.image, setup)
    assert "hunter2" not in label and "/home/me" not in label
    described = standalone.describe({standalone.LABEL: label})
    assert [card_named(name).capability for name in described.cards] == ["7.0", "7.0"]
    assert (described.mode, described.workdir, described.packages[0]) == ("theano-gpu", "src", "six<2")
    assert list(described.setup.values()) == [["/work/\udcff"]]
    assert list(described.setup) == ["curl https://***@example.invalid/\udcff"]


def test_a_label_that_cannot_be_read_is_refused():
    assert standalone.describe({}) is None
    for text, cause in {"{": "damaged", "[]": "not valid", '{"format": 2}': "Upgrade dlstrata"}.items():
        with pytest.raises(BadInput, match=cause):
            standalone.describe({standalone.LABEL: text})
