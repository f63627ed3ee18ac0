"""What dlstrata needs to know of a framework."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# Each of these compares one computation with NumPy. The framework's selftest/ops_NAME.py provides them.
NUMERIC_CHECKS = ("exp", "matmul", "conv2d", "pool", "rnn", "gradients", "fft", "cholesky")
# cuFFT is not among them, since from CUDA 12 on its kernels are in a format that cannot be listed.
CUDA_MATH = ("libcublas", "libcudnn", "libcurand", "libcusparse")


@dataclass(frozen=True)
class Mode:
    """A framework on one kind of device. The name starts with FRAMEWORK-DEVICE."""

    name: str
    theano_flags: str = ""
    extra: str | None = None  # The extra that it needs.

    @property
    def backend(self) -> str:
        return self.name.partition("-")[0]


@dataclass(frozen=True)
class Versions:
    majors: str  # The major versions that it has had. In a README, any other number is something else.
    docker_image: str  # A pattern for the images whose tags start with its version.
    is_same_on_every_stack: bool = False  # Then a declared version says nothing of which stack to take.
    # The first version of each generation, with its year, to find the stack of a project's own time.
    generations: Mapping[str, float] = field(default_factory=dict)
    by_date_until: str | None = None  # Code from before this release gets the release of its day.


@dataclass(frozen=True)
class Checks:
    """The checks of `verify`, named as in images/runtime/selftest. A Keras backend also gets Keras's."""

    in_every_mode: tuple[str, ...] = NUMERIC_CHECKS
    on_the_cpu: tuple[str, ...] = ()
    of_the_gpu_path: tuple[str, ...] = ()  # These need CUDA's libraries, and no card.


@dataclass(frozen=True)
class KerasBackend:
    oldest_keras: str  # The first Keras that runs on the stacks' releases of it.
    is_default: bool = False


@dataclass(frozen=True)
class Framework:
    name: str  # Also that of its own layer and its entry in --backends.
    title: str
    imports: tuple[str, ...]  # The modules that show that code needs it.
    layers: tuple[str, ...]
    modes: tuple[Mode, ...]
    # The libraries whose kernels decide which cards it serves, by how their names start.
    deciding_libraries: tuple[str, ...]
    versions: Versions
    checks: Checks = Checks()
    # Whether it compiles its kernels with NVRTC as it runs. Otherwise its package holds them.
    compiles_kernels: bool = False
    # Whether its package needs CUDA to load, so that an image without CUDA takes a build from cpu.lock.
    has_cpu_build: bool = False
    keras: KerasBackend | None = None
    package: str | None = None  # The name of its package and its module, if that is not `name`.
    # Whether its package brings CUDA. It then needs no cuda layer, and its release decides the cards.
    has_own_cuda: bool = False
