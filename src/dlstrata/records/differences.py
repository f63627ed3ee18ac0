"""Names what differs between a run and its repeat."""

from collections.abc import Iterator, Mapping

from dlstrata.paths import WORK
from dlstrata.records.journal import Journal
from dlstrata.records.schema import Record

_MOST_NAMED = 10
_NO_MATTER = ("TERM",)


def before_the_start(old: Record, new: Record, *, with_image: bool = True) -> list[str]:
    found = [
        *_value("The commit", old.code.commit, new.code.commit),
        *_files(old.code.files, new.code.files),
        *_value("The set of uncommitted files", _uncommitted(old), _uncommitted(new)),
        *_value("The command", " ".join(old.command), " ".join(new.command)),
        *_value("The working folder", old.workdir, new.workdir),
        *(of_the_image(old, new) if with_image else ()),
        *_value("The lock", old.image.lock[:12], new.image.lock[:12]),
        *_values("The package", old.image.packages, new.image.packages),
        *_values("The settings file", old.settings, new.settings),
        *_values("The variable", _variables(old), _variables(new)),
        *_values("The mount at", _mounts(old), _mounts(new, old)),
        *_value("The runtime", old.runtime, new.runtime),
        *_value("dlstrata", old.dlstrata, new.dlstrata),
    ]
    if not old.job:
        found += _value("The machine", old.host, new.host)
        found += _value("The set of cards", ", ".join(old.cards), ", ".join(new.cards))
        found += _value("The driver", old.driver, new.driver)
    return found


def of_the_image(old: Record, new: Record) -> list[str]:
    return [] if old.image.id == new.image.id else list(_value("The image", _image(old), _image(new)))


def after_the_end(old: Journal, new: Journal) -> list[str]:
    return [
        *_value("What computed", "; ".join(old.devices), "; ".join(new.devices)),
        *_value("The driver in the container", old.driver, new.driver),
        *(f"This repair is new: {text}" for text in new.repairs if text not in old.repairs),
        *(f"This repair was not made: {text}" for text in old.repairs if text not in new.repairs),
    ]


def _value(what: str, old: str | None, new: str | None) -> Iterator[str]:
    if old != new:
        yield f"{what} was {old or 'none'}, and is {new or 'none'} now."


def _values(what: str, old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    names = sorted(old.keys() | new.keys())
    return _few([line for name in names for line in _value(f"{what} {name}", old.get(name), new.get(name))])


def _files(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    names = (name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name))
    return _few(
        [f"{n} {'is new' if n not in old else 'has changed' if n in new else 'is gone'}." for n in names]
    )


def _few(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_NAMED
    return [*lines[:_MOST_NAMED], f"There are {rest} more of that kind."] if rest > 0 else lines


def _uncommitted(record: Record) -> str:
    """Return those that have no hash, such as a data file that git tracks."""
    return ", ".join(name for name in record.code.changed or () if name not in record.code.files)


def _image(record: Record) -> str:
    return f"{record.image.name} ({record.image.id.removeprefix('sha256:')[:12]})"


def _variables(record: Record) -> dict[str, str]:
    return {name: value for name, value in record.variables.items() if name not in _NO_MATTER}


def _mounts(record: Record, other: Record | None = None) -> dict[str, str]:
    """A job lays out the project in its own way, so only the user's mounts compare with a local run's."""
    is_a_job = record.job or (other and other.job)
    given = str(record.options.get("mount", ""))
    return {
        one.target: one.source + (" (read-only)" if one.read_only else "")
        for one in record.mounts
        if not is_a_job or one.target == WORK or f":{one.target}" in given
    }
