import pytest
from support.projects import write

from dlstrata.build import plan
from dlstrata.cli import portable_image, selection
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.running import lock_plan, without_cuda
from dlstrata.stacks import catalog, cpu_builds, variant

TEN = catalog.by_name("cuda10.0-cudnn7")


def size(image):
    return sum(package.size for package in plan.make(image, image.file.lock()).packages.values())


def test_an_image_without_cuda_downloads_no_gpu_code(own_store):
    whole = variant.choose(TEN, "tensorflow", None, None)
    light = without_cuda.lighter(whole)
    planned = plan.make(light, TEN.lock())
    assert light.tag == whole.tag + "-cpu"
    assert not [p.file for p in planned.packages.values() if cpu_builds.needs_cuda(p) or "cud" in p.name]
    assert size(light) < size(whole) / 4
    assert not [label for label in planned.labels if "nvidia" in label]


@pytest.mark.parametrize(
    ("card", "asked", "needs_cuda"),
    [
        (None, {}, False),
        ("V100", {}, True),
        ("H100", {"mode": "cntk-cpu"}, False),
        (None, {"mode": "cntk-gpu"}, True),
        (None, {"stack": TEN}, True),
        (None, {"save": True}, True),
    ],
)
def test_cuda_is_left_out_only_where_nothing_could_use_it(tmp_path, own_store, card, asked, needs_cuda):
    request = Request(write(tmp_path, {"a.py": "import cntk"}), **asked)
    gpus = selection.other_machine([card], None) if card else Gpus()
    assert planner.make(inputs.read(request, gpus)).selection.cuda == ("needed" if needs_cuda else "optional")


def test_cpu_only_holds_when_a_failed_source_package_leads_to_another_lock(tmp_path, own_store):
    request = Request(write(tmp_path, {"a.py": "import cntk"}))
    locked = portable_image.lock(request, None, True, Progress())
    assert lock_plan.without(locked, "bad-1.0.tar.gz", Progress()).image.cpu_only
