"""Microsoft's Cognitive Toolkit."""

from dlstrata.frameworks.record import CUDA_MATH, Checks, Framework, KerasBackend, Mode, Versions

CNTK = Framework(
    name="cntk",
    title="CNTK",
    imports=("cntk",),
    layers=("compat", "cntk"),
    modes=(Mode("cntk-cpu"), Mode("cntk-gpu")),
    deciding_libraries=(*CUDA_MATH, "libCntk"),
    versions=Versions(majors="12", docker_image=r"(.*/)?cntk(/release)?"),
    checks=Checks(of_the_gpu_path=("cudnn:cntk",)),
    has_cpu_build=True,
    keras=KerasBackend(oldest_keras="2.1.6"),
)
