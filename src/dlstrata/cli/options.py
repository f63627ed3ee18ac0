"""The tasks' options, each described once."""

from collections.abc import Callable

from invoke.tasks import Task

from dlstrata.frameworks import BACKENDS
from dlstrata.stacks.features import EXTRAS

HELP = {
    "cuda": "CUDA version; picks that version's default stack",
    "cudnn": "cuDNN version, with --cuda",
    "stack": "a stack's name, or your own stack file",
    "all": "every stack that needs no --base; for runs, every run and not only the latest",
    "backends": "a subset of " + ",".join(BACKENDS),
    "extras": "any of " + ",".join(EXTRAS),
    "base": "an image that already holds the CUDA pair, or `nvidia` for the upstream tag",
    "cpu_only": "leave out CUDA, and take the frameworks' builds for the CPU",
    "os": "the plain system under the CUDA layer",
    "tag": "the image's name, in place of dlstrata:STACK; for publish, its moving tag",
    "offline": "use only the download store and local images",
    "no_cache": "run every build step again",
    "builder": "a buildx builder",
    "cache_from": "passed to buildx",
    "cache_to": "passed to buildx",
    "image": "this image, in place of a stack's; for run and submit, also a .sif file",
    "require_gpu": "exit 3 unless every GPU mode ran on a GPU",
    "thorough": "also run every Keras layer, cuDNN's RNNs and common habits on the GPU",
    "report": "keep the report in this file as it grows; with --thorough, verify-report.json",
    "fast": "accept other rounding on a GPU for speed, such as TF32; it says what it changes",
    "junit": "also write the results to this JUnit file",
    "mode": "the mode; verify and bench take several, separated by commas",
    "timeout": "seconds before a silent check, or for publish a silent registry, counts as hung",
    "workload": "only these workloads: exp,matmul,mnist,glm",
    "epochs": "passes over the training digits",
    "data": "the full MNIST set: mnist.npz, or a folder with the four idx files",
    "check": "only tell, offline, whether the lock is current",
    "downloads": "also empty the download store, and the compile caches of `run`",
    "results": "remove only what the runs of this project wrote outside it, and its home folder",
    "older_than": "remove only what has not been used for this long, as 12h, 30d or 2w",
    "dry_run": "change nothing, and list what would change",
    "bundle": "build from this bundle alone, with no network",
    "output": "the file to write; for export, .onnx, .npz, .safetensors, .sif or a folder, as for submit",
    "model": "a Keras, TensorFlow 1 or CNTK model, a file of weights, or FILE.py:FUNCTION that builds one",
    "format": "torch writes a folder of PyTorch code; otherwise the name of --output tells the format",
    "opset": "the version of ONNX's ops, from 11 to 23",
    "weights": "the weights for a function's model, or for a Keras file in place of its own",
    "inputs": "a TensorFlow graph's inputs, separated by commas; NAME=VALUE fixes one",
    "outputs": "the tensors or layers to end at, separated by commas",
    "sample": "an .npz file of real inputs for the proof, in place of seeded ones",
    "backend": "the backend that a Keras model was trained on, if its file is silent or wrong",
    "repository": "HOST/NAME in a registry",
    "plot": "also draw the modes side by side in this .svg, .png or .pdf file",
    "compare": "an earlier `bench --json`; exit 1 if anything is slower beyond the noise",
    "gpu": 'ask about this card, as "RTX 3090" or 8.6, and not about this machine; may be repeated',
    "driver": "that card's driver version",
    "log": "explain the error in this file, or - for standard input",
    "project": "the top folder of the code (.); for clean, only that project's images and compile cache",
    "save": "write the choice to dlstrata.toml and dlstrata.lock in the project",
    "packages": "a requirement, wheel or git+ address to add, or a pin to move; may be repeated",
    "system": "a Debian package to add, such as ffmpeg; may be repeated",
    "setup": "a shell command to run once before the command, such as make; may be repeated",
    "port": "PORT or HOST_PORT:PORT, to serve on this machine's loopback; may be repeated",
    "as_of": "the day of the code's last change, as YYYY-MM-DD, in place of what git or its files say",
    "pytorch": "the release of PyTorch that the code was written for, such as 0.4, in place of what it shows",
    "channels": "first or last: where Keras has an image's channels, in place of what the code shows",
    "without": "packages not to add, separated by commas",
    "workdir": "start in this folder of the project",
    "env": "NAME or NAME=VALUE for the command; may be repeated",
    "mount": "SOURCE:/TARGET[:ro], for data outside the project; may be repeated",
    "network": "the container's network, such as none or host",
    "read_only": "mount the project so that its code cannot change it",
    "again": "repeat the run with this id, or ID.N for a job's task, and name what differs now",
    "record": "also put a copy of the run's record in this folder",
    "show": "the page of the run with this id, or ID.N for a job's task, or `last`",
    "each": "NAME=1..5 or NAME=a,b: a task for each value, which {NAME} stands for; may be repeated",
    "gpus": "the cards for each task, as N or TYPE:N (1); 0 computes on the CPU",
    "cpus": "the processor cores for each task",
    "time": "each task's time limit, as 90m, 12h, 2d or in Slurm's own form",
    "memory": "each task's memory, such as 16G",
    "partition": "Slurm's partition",
    "account": "Slurm's account",
    "at_once": "run at most this many tasks at a time",
    "sbatch": "another option for sbatch, as in --sbatch=--qos=long; may be repeated",
    "resume": "submit the unfinished tasks of the job with this id again, with the files that they wrote",
    "json": "one JSON document on stdout",
}
_REPEATED = ("gpu", "packages", "env", "mount", "system", "setup", "port", "each", "sbatch")


def task(body: Callable[..., None]) -> Task[Callable[..., None]]:
    options = body.__code__.co_varnames[1 : body.__code__.co_argcount]
    return Task(
        body,
        auto_shortflags=False,  # Automatic short flags would take -h.
        help={option: HELP[option] for option in options},
        iterable=[option for option in options if option in _REPEATED],
    )
