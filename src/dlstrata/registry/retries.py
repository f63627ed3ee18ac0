"""Outlasts a registry's temporary errors."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from dlstrata.downloads import retries
from dlstrata.errors import DlstrataError
from dlstrata.progress import Progress
from dlstrata.registry.repository import Repository, TransientError

T = TypeVar("T")

_PAUSES = (1, 4, 10)


def retrying(
    step: Callable[[], T], error: type[DlstrataError], repository: Repository, progress: Progress
) -> T:
    """Run a step, and try it again after each pause if the registry's error may be temporary."""
    faults: list[str] = []
    usual = tenacity.wait_chain(*map(tenacity.wait_fixed, _PAUSES))

    def pause(state: tenacity.RetryCallState) -> float:
        fault = state.outcome and state.outcome.exception()
        assert isinstance(fault, TransientError)
        faults.append(repository.redact(str(fault)))
        retries.require_bearable(fault.asked, f"{repository.host} answered {faults[-1]}")
        return max(usual(state), fault.asked)

    def announce(state: tenacity.RetryCallState) -> None:
        progress.note(
            f"{repository.host} failed ({faults[-1]}). Trying again in {state.upcoming_sleep:.0f} s."
        )

    attempts = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        wait=pause,
        stop=tenacity.stop_after_attempt(len(_PAUSES) + 1),
        before_sleep=announce,
    )
    try:
        return attempts(step)
    except tenacity.RetryError:
        raise error(
            f"The registry {repository.host} keeps failing: {faults[0]}\n"
            "Run this again when it is back: what is already there is skipped."
        ) from None
