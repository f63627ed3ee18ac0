"""Theano."""

from dlstrata.frameworks.record import Checks, Framework, KerasBackend, Mode, Versions

_DNN_OPS = ("conv", "pool", "softmax", "batchnorm", "rnn")
_KERNELS = ("elemwise", "reduce", "softmax", "pool", "corrmm", "topk")

THEANO = Framework(
    name="theano",
    title="Theano",
    imports=("theano", "lasagne", "pygpu", "pymc3"),
    layers=("compiler", "theano"),
    modes=(
        Mode("theano-cpu", "floatX=float32,device=cpu"),
        Mode("theano-gpu", "floatX=float32,device=cuda0,dnn.enabled=False,gpuarray.preallocate=0.8"),
        Mode(
            "theano-gpu-dnn",
            "floatX=float32,device=cuda0,dnn.enabled=True,optimizer_including=cudnn,gpuarray.preallocate=0.7,"
            "dnn.conv.algo_bwd_filter=deterministic,dnn.conv.algo_bwd_data=deterministic",
        ),
        Mode("theano-opencl", "floatX=float32,device=opencl0:0,dnn.enabled=False", extra="opencl"),
    ),
    deciding_libraries=("libcublas", "libcudnn"),
    versions=Versions(majors="01", docker_image=r"(.*/)?theano", is_same_on_every_stack=True),
    checks=Checks(
        on_the_cpu=("blas",),
        of_the_gpu_path=(
            "cudnn:theano",
            *(f"dnn-ops:{group}" for group in _DNN_OPS),
            *(f"kernels:{group}" for group in _KERNELS),
        ),
    ),
    compiles_kernels=True,
    keras=KerasBackend(oldest_keras="0.3.3"),
)
