"""The interface through which long operations report progress. This base class prints nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


def time_left(expected: float, spent: float) -> float:
    """Work that has outlasted its estimate is likely to go on, so its time left grows again."""
    return max(expected - spent, spent / 3)


class Progress:
    def note(self, message: str) -> None:
        """Show a message of dlstrata's own."""

    def output(self, line: str) -> None:
        """Show a line from a build or a container."""

    @contextmanager
    def building(self, name: str, lacking: int) -> Iterator[Callable[[float], None]]:
        """Track a build that downloads `lacking` bytes. Yield a function that takes its steps' time left."""
        yield lambda seconds: None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Mark the time in which a build waits for another, and so makes no progress."""
        yield

    @contextmanager
    def transfer(self, name: str, size: int) -> Iterator[Callable[[int], None]]:
        """Track one download. Yield a function that takes the number of bytes received so far."""
        yield lambda held: None
