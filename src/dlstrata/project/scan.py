"""Gives each of a project's files to its reader, and gathers the facts."""

from pathlib import Path

from dlstrata import confinement, files
from dlstrata.project import allowed_sources, saved_models, walk
from dlstrata.project.facts import Facts
from dlstrata.project.readers import includes, pipfile
from dlstrata.project.readers.base import Include


def scan(project: Path) -> Facts:
    found, facts = walk.walk(project), Facts()
    skipped = list(found.skipped)
    named: list[Include] = []
    for kind, path in found.files:
        reader = walk.BY_KIND[kind]
        try:
            data = confinement.read(project, path, reader.largest) if reader.needs_text else b""
            named += reader.read(path, files.decode(data), facts) or ()
        except RecursionError:
            skipped.append(f"{path} (it is nested too deeply)")
        except (OSError, ValueError) as error:
            skipped.append(f"{path} ({error.strerror if isinstance(error, OSError) else error})")
    skipped += includes.read(project, named, facts)
    if skipped:
        more = f", and {len(skipped) - 5} more" if len(skipped) > 5 else ""
        facts.warnings.append(f"Not read: {', '.join(skipped[:5])}{more}.")
    facts.declared.sort(key=lambda one: walk.nearest_first(one.evidence.file))
    facts.declared = pipfile.with_locks(facts.declared)
    allowed_sources.screen(project, facts)
    saved_models.add_demands(project, facts)
    return facts
