"""What every task shares: exit statuses, and errors without tracebacks."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from invoke.context import Context
from invoke.exceptions import Exit

from dlstrata import amounts, errors
from dlstrata.cli.output.console import Terminal, say

T = TypeVar("T")
R = TypeVar("R")


class Run(Terminal):
    """One task's progress, and the statuses that it has gathered."""

    def __init__(self, brief: bool = False) -> None:
        super().__init__(brief)
        self.statuses: list[int] = []

    def fail(self, error: errors.DlstrataError | OSError) -> errors.DlstrataError:
        known = errors.from_os_error(error) if isinstance(error, OSError) else error
        self.close()
        self.statuses.append(known.status)
        with suppress(BrokenPipeError, errors.Unavailable):  # The status must tell it, if stderr cannot.
            say(f"error: {known}")
        return known

    def each(self, items: Sequence[T], work: Callable[[T], R], failed: Callable[[T, str], R]) -> list[R]:
        """Do the work for each item, and go on after one fails."""
        results = []
        for item in items:
            try:
                results.append(work(item))
            except BrokenPipeError:
                raise
            except (errors.DlstrataError, OSError) as error:
                results.append(failed(item, str(self.fail(error))))
        return results


def stack_failure(stack: str, error: str) -> dict[str, Any]:
    """Return the JSON entry of a stack whose work failed."""
    return {"ok": False, "stack": stack, "error": error}


@contextmanager
def running(context: Context, has_dry_run: bool = False, brief: bool = False) -> Iterator[Run]:
    run = Run(brief)
    # CI cancels with SIGTERM, and containers must go then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Invoke takes --dry as its own flag, and the task would then run for real.
        if context.config.run.dry and not has_dry_run:
            raise errors.BadInput("This task has no dry run. Leave out --dry.")
        amounts.disk_budget()  # A mistake in it shows before any work is done.
        with _within_the_budget(run, only_after_a_build=has_dry_run):
            yield run
    except BrokenPipeError:
        # The reader of stderr has gone, and the work is unfinished.
        run.statuses.append(errors.BROKEN_PIPE)
    except (errors.DlstrataError, OSError) as error:
        run.fail(error)
    except KeyboardInterrupt:
        run.close()
        say("Interrupted. Earlier images are untouched, and downloads resume on the next run.")
        sys.stdout.flush()
        os._exit(errors.INTERRUPTED)  # A normal exit would wait for stalled download threads.
    if status := errors.worst(run.statuses):
        raise Exit(code=status)


@contextmanager
def _within_the_budget(run: Run, only_after_a_build: bool) -> Iterator[None]:
    try:
        yield
    except Exception:  # A failed build leaves cache too, and `run` passes its status on by raising.
        _apply_the_budget(run, only_after_a_build)
        raise
    _apply_the_budget(run, only_after_a_build)


def _apply_the_budget(run: Run, only_after_a_build: bool) -> None:
    if "dlstrata.build.usage" not in sys.modules:  # The task used no image, and need not load Docker's SDK.
        return
    with suppress(KeyboardInterrupt):  # The task's work is done, and its status stands.
        from dlstrata.build import budget, usage

        budget.after_the_task(run, only_after_a_build)
        usage.release()
