import pytest
from runtime.commands.compilers import adapt

OLD = "/opt/conda/lib/python3.6/site-packages/tensorflow_core"


def targets(*arguments):
    return [
        word.partition("code=arch=")[2] for word in adapt("nvcc", list(arguments)) if "code=arch=" in word
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], ["compute_52,code=sm_52", "compute_52,code=compute_52"]),
        (["-arch", "sm_35"], ["compute_52,code=sm_52", "compute_52,code=compute_52"]),
        (["--gpu-architecture=sm_120"], ["compute_120,code=sm_120", "compute_120,code=compute_120"]),
        (
            ["-gencode", "arch=compute_30,code=sm_30", "-gencode=arch=compute_61,code=sm_61", "-arch=sm_70"],
            ["compute_61,code=sm_61", "compute_70,code=sm_70", "compute_61,code=compute_61"],
        ),
    ],
)
def test_nvcc_gets_targets_that_it_knows_and_ptx_for_later_cards(arguments, expected):
    assert targets("-c", "a.cu", *arguments) == expected


@pytest.mark.parametrize(
    "library",
    [
        "-ltensorflow_framework",
        "-l:libtensorflow_framework.so.1",
        f"{OLD}/python/_pywrap_tensorflow_internal.so",
    ],
)
@pytest.mark.parametrize("name", ["nvcc", "g++"])
def test_an_op_is_built_for_the_bridge(name, library):
    given = ["-std=c++11", "-shared", "op.cc", f"-I{OLD}/include", library, "-D_GLIBCXX_USE_CXX11_ABI=0"]
    command = " ".join(adapt(name, given))
    for old in ("c++11", OLD, "ABI=0", library):
        assert old not in command
    for new in ("/nvcc/bin/", "c++17", "ABI=1", "/nvcc/tensorflow/include", "libtensorflow_framework.so.2"):
        assert new in command
    assert "libtensorflow" not in " ".join(adapt(name, [*given, "-c"]))


def test_linking_alone_is_known_by_its_objects(tmp_path):
    (tmp_path / "op.o").write_bytes(b"\x7fELF\0_ZN10tensorflow8OpKernelD2Ev\0")
    assert "libtensorflow_framework.so.2" in " ".join(adapt("g++", ["-shared", str(tmp_path / "op.o")]))


def test_other_code_keeps_its_options(tmp_path):
    (tmp_path / "nms.cpp").write_text("// This is not a tensorflow op.\n")
    given = ["-std=c++11", "-I/work/tensorflow-yolo/include", str(tmp_path / "nms.cpp")]
    assert adapt("g++", given)[1:] == given
