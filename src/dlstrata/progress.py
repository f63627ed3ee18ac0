"""The interface through which long operations report progress. This base class prints nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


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
    def transfer(self, name: str, size: int) -> Iterator[Callable[[int], None]]:
        """Track one download. Yield a function that takes the number of bytes received so far."""
        yield lambda held: None
