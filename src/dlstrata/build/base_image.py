"""Provides the image that a build starts from: the plain OS, or a base that already holds CUDA."""

import os
import re
import shutil
import subprocess

from dlstrata import files, paths, scratch, sharing
from dlstrata.downloads import mirrors
from dlstrata.ecosystem import system
from dlstrata.engine import Engine, Image, connect
from dlstrata.errors import BadInput, Unavailable
from dlstrata.progress import Progress
from dlstrata.redaction import has_login
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.runners.interface import Job
from dlstrata.stacks.schema import Stack
from dlstrata.stacks.variant import reference
from dlstrata.versions import numeric

OS_TAG = "dlstrata-os:bookworm"
BUNDLED = "dlstrata-os:bundled-"
OS_LABEL = "dlstrata.os"
UPSTREAM = "debian:bookworm-slim"
_SLIM = ("exclude=/usr/share/doc/*", "include=/usr/share/doc/*/copyright", "exclude=/usr/share/man/*")
_SLIMMER = ("exclude=/usr/share/locale/*", "exclude=/usr/share/info/*")
# Without these links Debian needs usrmerge, and with that the whole of Perl, which the slim image lacks.
_MERGE_USR = (
    "--setup-hook=for name in bin sbin lib lib64; "
    'do mkdir -p "$1/usr/$name" && ln -s "usr/$name" "$1/$name"; done'
)
# mmdebstrap writes the mirror into the image, which may be published.
_DROP_THE_LOGIN = """--customize-hook=sed -i -E 's,://[^ ]*@,://,' "$1/etc/apt/sources.list" """


def provide(engine: Engine, name: str | None, offline: bool, progress: Progress) -> tuple[str, Image]:
    if name:
        return name, named(engine, name, offline, progress)
    return OS_TAG, default_os(engine, offline, progress)


def default_os(engine: Engine, offline: bool, progress: Progress) -> Image:
    with sharing.lock(paths.cache() / "os.lock"):
        if engine.image(OS_TAG) is None:
            if offline:
                raise Unavailable(
                    f"The engine has no {OS_TAG}. Build once without --offline, or pass --os REF."
                )
            _make_os(engine, progress)
    return named(engine, OS_TAG, True, progress)  # The name is our own, so no registry is asked for it.


def learn_apt_mirror(progress: Progress) -> None:
    """Ask the OS image where its apt downloads from, unless a mirror is known."""
    if mirrors.debian_url():
        return
    asked = ["indextargets", "--no-release-info", "--format=$(REPO_URI)", f"Release: {mirrors.DEBIAN}"]
    with connect() as engine:
        image = default_os(engine, False, progress)
        _, listing = DockerRunner(engine).run(Job(image.id, asked, entrypoint=["apt-get"]), lambda line: None)
    # A signature does not show that an index is the newest, so the connection is protected too.
    if found := re.search(r"^https?(://\S+)", listing, re.MULTILINE):
        files.write_text(sharing.own(paths.cache() / mirrors.SEEN_APT_MIRROR), f"https{found[1]}")


def named(engine: Engine, name: str, offline: bool, progress: Progress) -> Image:
    image = engine.image(name)
    if image is None:
        if offline:
            raise Unavailable(f"The engine has no {name}. Load it, or build without --offline.")
        progress.note(f"Pulling {name}")
        try:
            image = engine.pull(name, progress.note)
        except Unavailable as error:
            hint = " NVIDIA deleted its tags for CUDA 10.2 and older." if "nvidia/cuda" in name else ""
            raise Unavailable(f"Cannot pull {name}: {error}.{hint} Name a copy that you can reach.") from None
    if image.architecture != "amd64":
        raise BadInput(
            f"{name} is an {image.architecture} image, and the frameworks are x86-64. Use its amd64 build."
        )
    return image


def _make_os(engine: Engine, progress: Progress) -> None:
    source = os.environ.get("DLSTRATA_OS_SOURCE") or UPSTREAM
    if source != "bootstrap":
        had = engine.image(reference(source, "DLSTRATA_OS_SOURCE"))
        try:
            if had is None or had.architecture != "amd64":
                progress.note(f"Pulling {source}")
                engine.pull(source, progress.note)
        except Unavailable as error:
            progress.note(f"No registry served it: {error}")
        else:
            engine.copy_with_label(source, OS_TAG, f"{OS_LABEL}=pulled")
            if had is None:
                engine.remove_image(source)  # This removes the tag and keeps the image.
            return
    _bootstrap(engine, progress)


def _bootstrap(engine: Engine, progress: Progress) -> None:
    cure = f"or give the engine a Debian image as {OS_TAG}"
    if not shutil.which("mmdebstrap"):
        raise Unavailable(f"The engine has no {OS_TAG}, and none can be pulled. Install mmdebstrap, {cure}.")
    progress.note(f"Bootstrapping {OS_TAG} with mmdebstrap")
    mirror = os.environ.get("DLSTRATA_APT_MIRROR")
    with scratch.folder() as folder:
        archive = folder / "os.tar"
        done = subprocess.run(
            [
                *("mmdebstrap", "--variant=custom", "--architectures=amd64", _MERGE_USR),
                f"--include={','.join(system.in_the_base())}",
                *(f"--dpkgopt=path-{rule}" for rule in _SLIM + _SLIMMER),
                *([_DROP_THE_LOGIN] if mirror and has_login(mirror) else []),
                *("--", mirrors.DEBIAN, str(archive), *([mirror] if mirror else [])),
            ],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            cause = "\n".join(done.stderr.strip().splitlines()[-6:])
            raise Unavailable(
                f"mmdebstrap failed:\n{cause}\nCheck the disk, the network and DLSTRATA_APT_MIRROR, {cure}."
            )
        engine.import_root(archive, OS_TAG, f"{OS_LABEL}=bootstrapped")


def check_base(engine: Engine, name: str, stack: Stack) -> None:
    script = (paths.IMAGES / "layers" / "base" / "inspect.sh").read_text()
    _, listing = DockerRunner(engine).run(
        Job(name, ["-c", script], entrypoint=["/bin/sh"]), lambda line: None
    )
    if problem := base_problem(listing, stack):
        raise BadInput(f"{name} {problem}")


def base_problem(listing: str, stack: Stack) -> str | None:
    """Return why a base does not fit the stack, from the output of layers/base/inspect.sh."""
    # From 11.0 on, libcudart's soname omits the minor version, so its file name is used.
    cuda = sorted(set(re.findall(r"/libcudart\.so\.(\d+\.\d+)", listing)))
    cudnn = sorted(set(re.findall(r"/libcudnn\.so\.(\d+)", listing)))
    if cuda != [stack.cuda] or cudnn != [stack.cudnn_major]:
        found = " and ".join(
            f"{what} {', '.join(versions)}" if versions else f"no {what}"
            for what, versions in (("CUDA", cuda), ("cuDNN", cudnn))
        )
        return (
            f"holds {found}, but {stack.name} needs CUDA {stack.cuda} and cuDNN {stack.cudnn_major}. "
            f"Use a base such as {stack.upstream or 'a cudnn-devel image'}, or the stack that fits this one."
        )
    if lacking := [
        name for name in ("cudnn.h", "cuda_runtime.h", "libnvrtc.so") if f"/{name}" not in listing
    ]:
        return f"lacks {', '.join(lacking)}, which Theano compiles with. Use its -devel image, not -runtime."
    glibc = re.search(r"^glibc ([0-9]{1,4})\.([0-9]{1,4})", listing, re.MULTILINE)
    if glibc and numeric(f"{glibc[1]}.{glibc[2]}") < numeric(stack.glibc):
        return f"has {glibc[0]}, and the packages of {stack.name} need {stack.glibc}. Use a newer system."
    return None
