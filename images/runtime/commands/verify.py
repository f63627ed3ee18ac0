"""Checks each mode's numbers against NumPy, and proves where they were computed."""

import os
from typing import Any, Iterator, List, Mapping, Sequence, Tuple

from .. import manifest as manifests
from ..devices import cures, modes, settings
from ..errors import UNAVAILABLE
from . import jobs, libraries, notebook, options, output
from .jobs import Job, Row

GPU_PATH = "gpu-path"


def main(outer: str, arguments: List[str]) -> int:
    parser = options.Parser("verify", __doc__)
    parser.add_run_options()
    parser.add_argument("--check", action="append", help="only these checks, separated by commas")
    parser.add_argument(
        "--require-gpu", action="store_true", help="exit 3 unless every GPU mode ran on a GPU"
    )
    given = parser.parse_args(arguments)
    manifest = manifests.load()

    names = options.words(given.mode)
    real = [name for name in names if name != GPU_PATH]
    chosen = options.pick_modes(outer, real, manifest) if real or not names else []
    planned = [Job(mode.name, mode.name, "checks", _checks(mode, manifest)) for mode in chosen]
    if GPU_PATH in names or not (names or outer):
        planned += _gpu_path(manifest)
    known = list(dict.fromkeys(task.replace(":", "-") for job in planned for task in job.tasks))
    wanted = options.pick(given.check, known, "check")
    planned = [job._replace(tasks=[t for t in job.tasks if t.replace(":", "-") in wanted]) for job in planned]

    obstacles = dict(options.obstacles(chosen, manifest))
    if not manifest["has_cuda"]:
        obstacles[GPU_PATH] = "this image was built without CUDA"
    rows = output.gather(_run(planned, obstacles, manifest, given.timeout))
    status, summary = conclude(rows, given.require_gpu)
    if given.json:
        output.print_json(manifest["stack"], status, rows, summary=summary)
    else:
        lines = [
            (
                r["mode"],
                r["name"],
                r["status"],
                r.get("device", {}).get("kind", ""),
                r.get("reason") or r["evidence"],
            )
            for r in output.folded(rows)
        ]
        output.print_table(("mode", "check", "status", "device", "evidence"), lines)
        print("\n{}: {}".format(manifest["stack"], summary))
    return status


def _checks(mode: modes.Mode, manifest: Mapping[str, Any]) -> List[str]:
    checks = manifest["checks"][mode.backend]
    names = ["versions", *checks["in_every_mode"], *(checks["on_the_cpu"] if mode.device == "cpu" else [])]
    if mode.backend == "theano" and "pymc3" in manifest["extras"]:
        names.append("glm")
    if mode.device == "cpu" and "notebook" in manifest["extras"]:
        names.append("notebook")
    return names


def _gpu_path(manifest: Mapping[str, Any]) -> List[Job]:
    found: List[Job] = []
    for backend in manifest["backends"]:
        tasks, flags = ["libraries", "nvrtc"] if not found else [], ""
        own = manifest["checks"][backend]["of_the_gpu_path"]
        tasks += [task for task in own if task != "cudnn:" + backend or backend not in manifest["cpu_only"]]
        if backend == "theano":
            # These are the mode's own flags, except for the device.
            flags = settings.format_flags(
                dict(settings.parse_flags(modes.known(manifest)["theano-gpu-dnn"].theano_flags), device="cpu")
            )
        found.append(Job(GPU_PATH, backend + "-cpu", "gpu_path", tasks, theano_flags=flags))
    return found


def _run(
    planned: Sequence[Job], obstacles: Mapping[str, str], manifest: Mapping[str, Any], timeout: int
) -> Iterator[Row]:
    for job in planned:
        if job.label in obstacles:
            yield from output.skipped(job.label, job.tasks, obstacles[job.label])
            continue
        # These two need no framework, so the controller runs them itself.
        if "libraries" in job.tasks:
            yield dict(mode=job.label, name="libraries", **libraries.check(manifest))
        yield from jobs.rows(
            job._replace(tasks=[t for t in job.tasks if t not in ("libraries", "notebook")]), timeout
        )
        if "notebook" in job.tasks:
            yield dict(mode=job.label, name="notebook", **notebook.check(job.mode, timeout))


def conclude(rows: Sequence[Row], require_gpu: bool) -> Tuple[int, str]:
    """Return the exit status, and a line that explains it."""
    counts = output.count(rows)
    passed = [row for row in rows if row["status"] == "passed"]
    on_gpu = [row for row in passed if row["device"]["kind"] == "gpu"]
    cards = ", ".join(sorted({row["device"]["name"] for row in on_gpu}))
    if any(row["status"] == "failed" for row in rows):
        return 1, counts + "."
    ran = {row["mode"] for row in on_gpu}
    missed = [row for row in rows if "-gpu" in row["mode"] and row["mode"] not in ran]
    if require_gpu and (missed or not on_gpu):
        why = "{mode} did not run: {reason}".format(**missed[0]).rstrip(".") if missed else "no GPU mode ran"
        return UNAVAILABLE, "{}. A GPU is required, but {}. Run with {} on a GPU host.".format(
            counts, why, cures.gpu_option(os.environ)
        )
    if not passed:
        return UNAVAILABLE, "{}. Nothing could be checked.".format(counts)
    return 0, "{}. {}".format(counts, "Checked on {}.".format(cards) if cards else "No GPU was used.")
