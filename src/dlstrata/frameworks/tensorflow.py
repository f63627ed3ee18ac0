"""TensorFlow 1 and 2."""

from dlstrata.frameworks.record import CUDA_MATH, Checks, Framework, KerasBackend, Mode, Versions

TENSORFLOW = Framework(
    name="tensorflow",
    title="TensorFlow",
    imports=("tensorflow", "tflearn"),
    layers=("compat", "tensorflow", "bridge"),
    modes=(Mode("tensorflow-cpu"), Mode("tensorflow-gpu")),
    deciding_libraries=(*CUDA_MATH, "libcusolver.", "_pywrap_tensorflow", "libtensorflow"),
    versions=Versions(
        majors="012",
        docker_image=r"(?!.*nvidia/)(.*/)?tensorflow",  # NVIDIA's tags start with a date.
        generations={"0": 2015.9, "1.13": 2019.2, "2": 2019.8, "2.4": 2021.0, "2.16": 2024.2},
        by_date_until="1.5.1",  # 1.5 changed the flags and the RNN cells.
    ),
    checks=Checks(of_the_gpu_path=("cudnn:tensorflow",)),
    has_cpu_build=True,
    keras=KerasBackend(oldest_keras="1.2.2", is_default=True),
)
