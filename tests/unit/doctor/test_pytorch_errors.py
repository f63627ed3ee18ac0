# ruff: noqa: E501  (tables, with a case on each line)
"""PyTorch's errors, as its releases and public bug reports word them."""

import pytest

from dlstrata.doctor.explanation import Project
from dlstrata.doctor.failures import Context, explain
from dlstrata.ecosystem import pytorch

BOOL = "RuntimeError: Subtraction, the `-` operator, with a bool tensor is not supported. If you are trying to invert a mask, use the `~` or `logical_not()` operator instead."
SCALAR = "IndexError: invalid index of a 0-dim tensor. Use tensor.item() to convert a 0-dim tensor to a Python number"
VIEW = "RuntimeError: view size is not compatible with input tensor's size and stride (at least one dimension spans across two contiguous subspaces). Use .reshape(...) instead."
NO_NVCC = "unable to execute '/usr/local/cuda/bin/nvcc': No such file or directory"
VISDOM = "requests.exceptions.ConnectionError: HTTPConnectionPool(host='localhost', port=8097): Max retries exceeded with url: /env/main"


def raised(code, error, file="train.py"):
    return f'Traceback (most recent call last):\n  File "{file}", line 3, in f\n    {code}\n{error}'


def run_on(version, written_for=None, python="3.6", **others):
    variables = {"DLSTRATA_PYTORCH_AS": written_for or pytorch.short(version)}
    versions = {"python": python, "torch": version, "torchvision": pytorch.torchvisions(version)[-1]}
    return Context(versions | others, project=Project("/p", list, lambda _: b"", variables=variables))


ERRORS = [
    ("1.0.1", SCALAR, "for-an-earlier-pytorch", "`--pytorch 0.4`"),
    ("1.4.0", BOOL, "for-an-earlier-pytorch", "`--pytorch 1.1`"),
    ("1.6.0", "RuntimeError: Legacy autograd function with non-static forward method is deprecated.", "for-an-earlier-pytorch", "`--pytorch 1.4`"),
    ("1.6.0", "RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation: [torch.FloatTensor [1, 1]], which is output 0 of TBackward, is at version 2; expected version 1 instead.", "for-an-earlier-pytorch", "`--pytorch 1.4`"),
    ("1.6.0", "RuntimeError: Integer division of tensors using div or / is no longer supported, and in a future release div will perform true division", "for-an-earlier-pytorch", "`--pytorch 1.5`"),
    ("1.7.1", raised("correct_k = correct[:k].view(-1).float().sum(0)", VIEW), "for-an-earlier-pytorch", "`--pytorch 1.6`"),
    ("1.13.1", "RuntimeError: This function was deprecated since version 1.9 and is now removed. Please use the `torch.linalg.eig` function instead.", "for-an-earlier-pytorch", "`--pytorch 1.12`"),
    ("2.8.0", "RuntimeError: masked_fill_ only supports boolean masks, but got mask with dtype unsigned char", "for-an-earlier-pytorch", "`--pytorch 1.13`"),
    ("2.8.0", "_pickle.UnpicklingError: Weights only load failed. This file can still be loaded", "for-an-earlier-pytorch", "`--pytorch 2.5`"),
    ("1.0.1", "RuntimeError: new.pth is a zip archive (did you mean to use torch.jit.load()?)", "checkpoint-of-a-later-pytorch", "`--pytorch 1.6`"),
    ("1.4.0", "RuntimeError: version_ <= kMaxSupportedFileFormatVersion INTERNAL ASSERT FAILED at /pytorch/caffe2/serialize/inline_container.cc:132, please report a bug to PyTorch. Attempted to read a PyTorch file with version 3, but the maximum", "checkpoint-of-a-later-pytorch", "`--pytorch 1.6`"),
    ("1.0.1", "AttributeError: 'Tensor' object has no attribute 'bool'", "api-too-new", "`--pytorch 1.2`"),
    ("1.0.1", "AttributeError: module 'torch.nn' has no attribute 'GELU'", "api-too-new", "`--pytorch 1.4`"),
    ("1.0.1", raised("F.gelu(x)", "AttributeError: 'module' object has no attribute 'gelu'"), "api-too-new", "`--pytorch 1.2`"),
    ("1.0.1", "ModuleNotFoundError: No module named 'torch.cuda.amp'", "api-too-new", "`--pytorch 1.5`"),
    ("1.2.0", raised("F.grid_sample(x, grid, align_corners=True)", "TypeError: grid_sample() got an unexpected keyword argument 'align_corners'"), "api-too-new", "`--pytorch 1.3`"),
    ("1.4.0", "AttributeError: module 'torch' has no attribute 'gesv'", "removed-api", "`--pytorch 1.1`"),
    ("1.0.1", "ModuleNotFoundError: No module named 'torchvision.ops'", "api-too-new", "`--pytorch 1.1`"),
    ("1.13.1", "AttributeError: module 'torchvision.transforms' has no attribute 'Scale'", "removed-api", "`--pytorch 1.10`"),
    ("1.0.1", raised("dset.LSUN(db_path=root)", "TypeError: __init__() got an unexpected keyword argument 'db_path'"), "removed-api", "`--packages torchvision==0.2.0`"),
    ("1.0.1", "ImportError: torch.utils.ffi is deprecated. Please use cpp extensions instead.", "ffi-extension", "branch"),
    ("1.4.0", "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 10.76 GiB total capacity)", "out-of-gpu-memory", "batch size"),
    ("1.0.1", "RuntimeError: cuda runtime error (2) : out of memory at /pytorch/aten/src/THC/generic/THCStorage.cu:58", "out-of-gpu-memory", "batch size"),
    ("1.4.0", "RuntimeError: CUDA error: no kernel image is available for execution on the device", "card-too-new", "stands in"),
    ("1.4.0", "RuntimeError: cuda runtime error (10) : invalid device ordinal at torch/csrc/cuda/Module.cpp:32", "no-such-card", "a 0"),
    ("1.4.0", "OSError: CUDA_HOME environment variable is not set. Please set it to your CUDA install root.", "cuda-extension", "wheel"),
    ("1.4.0", "RuntimeError: Not compiled with CUDA support", "extension-for-the-cpu", "pytorch-cpu"),
    ("1.0.1", "ModuleNotFoundError: No module named 'torch_scatter.scatter_cuda'", "extension-for-the-cpu", "pytorch-cpu"),
    ("1.7.1", "OSError: torchtext/_torchtext.so: undefined symbol: _ZNK3c104Type14isSubtypeOfExtESt10shared_ptrIS0_EPSo", "built-for-another-pytorch", "--packages"),
    ("1.4.0", "ModuleNotFoundError: No module named 'apex'", "missing-apex", "NVIDIA/apex"),
    ("1.13.1", "AttributeError: module 'torchtext.data' has no attribute 'Field'", "for-an-earlier-torchtext", "torchtext==0.6.0"),
    ("1.13.1", "ModuleNotFoundError: No module named 'torchtext.legacy'", "for-an-earlier-torchtext", "torchtext==0.9.1"),
    ("1.4.0", "ModuleNotFoundError: No module named 'ignite'", "missing-module", "--packages pytorch-ignite"),
    ("1.4.0", "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).\nRuntimeError: DataLoader worker (pid 13) is killed by signal: Bus error.", "out-of-shared-memory", "workers"),
    ("1.4.0", "RuntimeError: unable to write to file </torch_18692_1954506624>", "out-of-shared-memory", "workers"),
    ("1.4.0", "RuntimeError: DataLoader worker (pid 13) is killed by signal: Killed.", "worker-out-of-memory", "workers"),
    ("1.4.0", raised("self.download()", "urllib.error.HTTPError: HTTP Error 403: Forbidden", "site-packages/torchvision/datasets/mnist.py"), "dead-mnist-address", "MNIST/raw"),
    ("1.4.0", raised("check()", "RuntimeError: Dataset not found or corrupted. You can use download=True to download it", "site-packages/torchvision/datasets/cifar.py"), "missing-torchvision-data", "--mount"),
    ("1.4.0", f"{VISDOM}\nAssertionError", "no-visdom-server", "--network host"),
]  # fmt: skip


@pytest.mark.parametrize(("version", "log", "name", "cure"), ERRORS, ids=[row[1][-60:] for row in ERRORS])
def test_each_error_has_its_own_cause_and_cure(version, log, name, cure):
    (failure,) = explain(log, run_on(version))
    assert (failure.name, cure in failure.cure) == (name, True), failure
    assert len(explain(log)) == 1


@pytest.mark.parametrize(
    ("written_for", "log", "option"),
    [
        ("1.4", BOOL, "`--pytorch 1.1`"),
        ("1.0", BOOL, "`--packages torch==1.0.1`"),
        ("0.3", "AttributeError: module 'torch' has no attribute 'gesv'", "`--stack pytorch-py36 --mode pytorch-cpu`"),
        ("1.4", "AttributeError: module 'torchvision.transforms' has no attribute 'Scale'", "`--packages torch==1.4.0`"),
    ],
)  # fmt: skip
def test_what_a_stand_in_fails_to_restore_needs_the_real_release(written_for, log, option):
    (failure,) = explain(log, run_on("1.13.1", written_for))
    assert option in failure.cure


@pytest.mark.parametrize(
    ("log", "context"),
    [(SCALAR, run_on("1.0.1", "0.3")), (raised("x.t().view(-1)", VIEW), run_on("1.7.1"))],
)
def test_no_release_is_named_that_would_not_help(log, context):
    assert explain(log, context) == []


@pytest.mark.parametrize(
    ("python", "log", "option"),
    [
        ("3.6", "ModuleNotFoundError: No module named 'cPickle'", "`--stack pytorch-py27`"),
        ("2.7", "ImportError: No module named queue", "`--stack pytorch-py36`"),
        ("3.9", "AttributeError: module 'scipy.misc' has no attribute 'imfilter'", "`--stack pytorch-py36 --packages scipy==1.2"),
    ],
)  # fmt: skip
def test_a_cure_keeps_to_the_stacks_for_pytorch(python, log, option):
    cures = " ".join(one.cure for one in explain(log, run_on("1.4.0", python=python, scipy="1.11.4")))
    assert "--cuda" not in cures and option in cures


def test_nvcc_is_offered_only_where_a_stack_has_it():
    log = "/bin/sh: 1: nvcc: not found"
    assert [one.name for one in explain(f"{NO_NVCC}\n{log}", run_on("1.4.0"))] == ["cuda-extension"]
    assert "--extras nvcc" in explain(log, run_on("1.4.0", keras="2.2.4"))[0].cure


def test_an_image_without_pytorch_is_cured_by_its_mode():
    (failure,) = explain("ModuleNotFoundError: No module named 'torch'", Context({"keras": "2.2.4"}))
    assert "--mode pytorch-cpu" in failure.cure


def test_visdom_is_not_blamed_where_the_code_went_on_to_another_failure():
    assert [one.name for one in explain(f"{VISDOM}\n{BOOL}")] == ["for-an-earlier-pytorch"]
