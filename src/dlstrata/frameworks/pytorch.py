"""PyTorch."""

from dlstrata.frameworks.record import NUMERIC_CHECKS, Checks, Framework, Mode, Versions

PYTORCH = Framework(
    name="pytorch",
    title="PyTorch",
    imports=("torch", "torchvision"),
    layers=("numpy", "pytorch"),
    modes=(Mode("pytorch-cpu"), Mode("pytorch-gpu")),
    deciding_libraries=(),
    versions=Versions(majors="012", docker_image=r"(?!.*nvidia/)(.*/)?pytorch"),
    checks=Checks(
        in_every_mode=(*NUMERIC_CHECKS, "sgd-step", "fused-lstm"),
        on_the_cpu=("old-behaviours",),  # The probes hold a CPU's random draws, which no card repeats.
        of_the_gpu_path=("wheel",),
    ),
    package="torch",
    has_own_cuda=True,
)
