import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from runtime.devices import settings
from runtime.devices.choice import choose
from runtime.errors import Refusal
from support.saved import SAVED_AS

from dlstrata.build import plan
from dlstrata.stacks import catalog, variant

TEN = catalog.by_name("cuda10.0-cudnn7")
MANIFEST = json.loads(
    plan.make(variant.choose(TEN, None, None, None), TEN.lock()).texts["files/runtime/manifest.json"]
)
VOLTA = {"name": "V100", "capability": "7.0"}
AMPERE = {"name": "RTX 3090", "capability": "8.6"}


@pytest.fixture
def decide(tmp_path):
    def run(mode=None, cards=(), rc=None, keras=None, level="12.4", **env):
        for name, content in ((".theanorc", rc), (".keras/keras.json", keras)):
            if content is not None:
                (tmp_path / name).parent.mkdir(exist_ok=True)
                (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        answer = {"cards": list(cards), "cuda": level, "problem": "no NVIDIA driver in the container"}
        return choose(MANIFEST, {"HOME": str(tmp_path), "DLSTRATA_MODE": mode or "", **env}, lambda _: answer)

    return run


@pytest.mark.parametrize(
    ("options", "backend", "device"),
    [
        ({}, "tensorflow", "cpu"),
        ({"cards": [VOLTA]}, "tensorflow", "gpu"),
        ({"cards": [AMPERE]}, "tensorflow", "cpu"),
        ({"cards": [{**VOLTA, "fault": "broken"}]}, "tensorflow", "cpu"),
        ({"cards": [{"name": "GTX 680", "capability": "3.0"}]}, "theano", "gpu"),
        ({"cards": [VOLTA], "KERAS_BACKEND": "CNTK"}, "cntk", "gpu"),
        ({"keras": '{"backend": "theano"}'}, "theano", "cpu"),
    ],
)
def test_where_settings_are_silent_the_best_device_is_chosen_and_named_once(decide, options, backend, device):
    chosen = decide(**options)
    assert (chosen.backend, chosen.device) == (backend, device)
    assert [notice.startswith(f"{backend} on the {device.upper()} (") for notice in chosen.notices] == [True]


@pytest.mark.parametrize(
    ("options", "backend", "device"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "tensorflow", "cpu"),
        ({"THEANO_FLAGS": "device=cpu"}, "theano", "cpu"),
        ({"rc": "[global]\ndevice = cpu"}, "theano", "cpu"),
        ({"rc": "[global]\ndevice = cpu", "THEANO_FLAGS": "device=cuda"}, "theano", "gpu"),
        ({"keras": '{"backend": "theano"}', "KERAS_BACKEND": "cntk"}, "cntk", "gpu"),
        ({"mode": "cntk-cpu", "keras": '{"backend": "theano"}'}, "cntk", "cpu"),
        ({"mode": "theano-cpu", "rc": "[global]\ndevice = gpu"}, "theano", "cpu"),
    ],
)
def test_the_mode_beats_the_environment_which_beats_files(decide, options, backend, device):
    chosen = decide(cards=[VOLTA], **options)
    assert (chosen.backend, chosen.device) == (backend, device)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"mode": "theano-cpu", "KERAS_BACKEND": "cntk"}, 2, "contradicts the mode"),
        ({"mode": "theano-cpu", "THEANO_FLAGS": "device=cuda"}, 2, "contradicts the mode"),
        ({"mode": "theano-gpu", "THEANO_FLAGS": "device=cpu", "cards": [VOLTA]}, 2, "contradicts the mode"),
        ({"mode": "cntk-gpu", "CUDA_VISIBLE_DEVICES": "-1", "cards": [VOLTA]}, 2, "hides every GPU"),
        ({"mode": "theano-opencl"}, 2, "--extras opencl"),
        ({"KERAS_BACKEND": "mxnet"}, 2, "has only: theano"),
        ({"THEANO_FLAGS": "device=tpu"}, 2, "Use cpu, cuda"),
        ({"THEANO_FLAGS": "device"}, 2, "has no value"),
        ({"keras": "{backend: theano}"}, 2, "not valid JSON"),
        ({"keras": '{"floatx": "double"}'}, 2, "floatx must be one of"),
        ({"rc": "[global]\nwhat is this"}, 2, "line 2"),
        ({"mode": "tensorflow-gpu"}, 3, "no NVIDIA driver.*--gpus all"),
        ({"THEANO_FLAGS": "device=gpu"}, 3, "THEANO_FLAGS needs a CUDA GPU"),
        ({"rc": "[global]\ndevice=cuda"}, 3, r"\.theanorc needs a CUDA GPU"),
        ({"THEANO_FLAGS": "contexts=dev0->cuda0"}, 3, "needs a CUDA GPU"),
        ({"THEANO_FLAGS": "device=cuda1", "cards": [VOLTA]}, 3, "there is no cuda1"),
        ({"mode": "theano-gpu", "cards": [VOLTA], "level": "9.1"}, 3, "driver 410.48 or newer"),
        (
            {"mode": "theano-gpu", "cards": [AMPERE]},
            3,
            r"RTX 3090 \(compute 8.6\). Use: invoke build --cuda 11.8",
        ),
        ({"mode": "cntk-gpu", "cards": [VOLTA, AMPERE]}, 3, "No stack runs cntk.*can pick another card"),
        ({"mode": "theano-gpu", "cards": [{"name": "New", "capability": "15.0"}]}, 3, "cannot safely use"),
    ],
)
def test_refusals(decide, options, status, message):
    with pytest.raises(Refusal, match=message) as caught:
        decide(**options)
    assert caught.value.status == status


def test_an_unsafe_card_can_be_forced_with_a_warning(decide):
    chosen = decide("theano-gpu", [AMPERE], DLSTRATA_ALLOW_UNSAFE_GPU="1")
    assert chosen.device == "gpu"
    assert "unsafe" in chosen.notices[0]


def test_the_old_device_name_is_translated_with_a_notice(decide):
    chosen = decide("theano-gpu", [AMPERE, VOLTA], rc="[global]\ndevice = gpu1\n")
    assert (chosen.flags["device"], chosen.name) == ("cuda1", "V100")
    assert "device=gpu1, so it is read as cuda1" in chosen.notices[0]


def test_the_modes_other_flags_are_only_defaults(decide):
    rc = "[global]\nfloatX = float64\n[gpuarray]\npreallocate = 0.1\n"
    flags = decide("theano-gpu-dnn", [VOLTA], rc=rc, THEANO_FLAGS="dnn.conv.algo_bwd_data=fft").flags
    assert "floatX" not in flags
    assert "gpuarray.preallocate" not in flags
    assert (flags["dnn.conv.algo_bwd_data"], flags["dnn.conv.algo_bwd_filter"]) == ("fft", "deterministic")


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_settings_read_the_same_however_they_were_saved(decide, save, tmp_path):
    rc = "# für uns\n[Global]\n  FloatX = Float64 # wide\n  openmp: TRUE\n[nvcc]\nflags=-a\nflags=-b\n  -c\n"
    assert decide(rc=save(rc), keras=save('{\n"Backend": "Theano",\n"epsilon": 1\n}')).backend == "theano"
    env = {"HOME": str(tmp_path)}
    assert settings.theanorc(env) == {"floatX": "float64", "openmp": "True", "nvcc.flags": "-b -c"}
    assert settings.keras_json(env) == {"backend": "theano", "epsilon": 1.0}


@given(st.text(st.characters(codec="ascii", min_codepoint=32)).map(str.strip))
def test_any_flag_value_survives_being_passed_on(value):
    flags = {"gcc.cxxflags": "-" + value, "mode": "FAST_RUN"}
    assert settings.parse_flags(settings.format_flags(flags)) == flags


JOB = {"DLSTRATA_REQUIRE_GPU": "1", "DLSTRATA_PID": "0"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cards": []}, "no NVIDIA driver"),
        ({"cards": [AMPERE]}, "cannot safely use RTX 3090"),
        ({"cards": [{**VOLTA, "fault": "full"}]}, "does not compute"),
        ({"mode": "cntk-cpu"}, "the mode cntk-cpu does not use one"),
        ({"THEANO_FLAGS": "device=cpu"}, "THEANO_FLAGS asks for the CPU"),
        ({"THEANO_FLAGS": "device=opencl0:0"}, "THEANO_FLAGS asks for an OpenCL device"),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, "hides every GPU"),
        ({"CUDA_VISIBLE_DEVICES": "0", "DLSTRATA_CARDS": ""}, "the scheduler gave it no card"),
    ],
)
def test_a_job_is_refused_the_cpu(decide, options, message):
    with pytest.raises(Refusal, match=f"this job needs a CUDA GPU: .*{message}") as caught:
        decide(**{"cards": [VOLTA], **JOB, **options})
    assert caught.value.status == 3


def test_a_job_has_the_flags_of_a_run_with_no_mode(decide):
    plain = decide(cards=[VOLTA], KERAS_BACKEND="theano").flags
    assert decide(cards=[VOLTA], rc="[global]\ndevice = cpu", **JOB).flags == plain


def test_a_job_with_no_settings_takes_a_backend_that_suits_its_card(decide):
    assert decide(cards=[{"name": "GTX 680", "capability": "3.0"}], **JOB).backend == "theano"
