"""The checks of Apptainer and Slurm, and what can be done with them."""

from collections.abc import Iterable, Iterator

from dlstrata.doctor import failures
from dlstrata.doctor.cluster import Partition
from dlstrata.doctor.finding import Finding, Status
from dlstrata.doctor.host import Host
from dlstrata.gpus.cards import Card, capability_of


def apptainer(host: Host) -> Iterator[Finding]:
    facts = host.apptainer
    if facts is None:
        if host.partitions:
            remedy = (
                "If the cluster has it as a module, load that, as with `module load apptainer`. "
                "Otherwise `invoke run --image NAME.sif` installs it from conda-forge."
            )
            yield Finding("apptainer", "warning", "absent", remedy)
    elif facts.starts_by:
        yield Finding("apptainer", "ok", f"{facts.version}; it starts containers by {facts.starts_by}")
        if facts.has_fuse:
            yield Finding("fuse", "ok", "allowed")
        else:
            yield Finding("fuse", "ok", "denied; an image is unpacked once on each machine's own disk")
    else:
        known = failures.explain(facts.refusal)
        remedy = known[0].cure if known else "Show this to the machine's administrator."
        if host.partitions:
            remedy += " A cluster may allow containers only in jobs, so try: srun invoke doctor"
        status: Status = "problem" if isinstance(host.engine, str) else "warning"
        yield Finding("apptainer", status, f"{facts.version} starts no container: {facts.refusal}", remedy)


def slurm(host: Host) -> Iterator[Finding]:
    if isinstance(host.slurm, str):
        remedy = "Only `invoke submit` needs it. Use a login node on which `sinfo` works, or try again later."
        yield Finding("slurm", "warning", host.slurm, remedy)
    elif host.slurm == ():
        yield Finding("slurm", "warning", "no partitions", "Ask the cluster's administrator for access.")
    elif host.slurm:
        yield Finding("slurm", "ok", "answers")
    yield from map(_partition, host.partitions)


def _partition(partition: Partition) -> Finding:
    cards = [str(Card(kind, capability_of(kind))) or "GPUs of no named type" for kind in partition.gpus]
    found = f"{', '.join(cards) or 'no GPUs'}; time limit {partition.time_limit}"
    name, found = f"partition {partition.name}", found + ("; the default" if partition.is_default else "")
    if partition.state != "up":
        return Finding(name, "warning", f"{partition.state}; {found}", "It starts no jobs now. Take another.")
    if not all(map(capability_of, partition.gpus)):
        ask = f"srun --partition={partition.name} --gres=gpu:1 nvidia-smi -L"
        return Finding(name, "warning", found, f"For --gpu, take the card's full name from: {ask}")
    return Finding(name, "ok", found)


def next_steps(host: Host) -> list[str]:
    """Return what can be done on a cluster, or with Apptainer alone."""
    if not (host.partitions or host.relies_on_apptainer):
        return []
    lines = ["To run an image here: `invoke run --image NAME.sif -- COMMAND`."]
    if host.partitions:
        lines.append("To run it as a job: `invoke submit --image NAME.sif -- COMMAND`.")
    served: dict[tuple[str, ...], list[str]] = {}
    for partition in host.partitions:
        served.setdefault(tuple(filter(capability_of, partition.gpus)), []).append(partition.name)
    own = tuple(dict.fromkeys(card.capability for card in host.gpus.cards if card.capability))
    served.setdefault(own, []).append("this machine")
    write = "To write the image" + (
        " on a machine with Docker or Podman" if isinstance(host.engine, str) else ""
    )
    exports = [
        f"{write}, for {', '.join(places)}: {_export(cards)}." for cards, places in served.items() if cards
    ]
    has_cards = host.gpus.cards or any(partition.gpus for partition in host.partitions)
    return lines + (exports or [f"{write}: {_export(['CARD'] if has_cards else [])}."])


def _export(cards: Iterable[str]) -> str:
    return f"`invoke export --project DIR {''.join(f'--gpu {card} ' for card in cards)}--output NAME.sif`"
