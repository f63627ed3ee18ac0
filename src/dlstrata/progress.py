"""How operations tell the task layer what they are doing. This base class stays silent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    def note(self, message: str) -> None:
        """A line of our own."""

    def output(self, line: str) -> None:
        """A line from a build or a container."""

    @contextmanager
    def transfer(self, name: str, size: int) -> Iterator[Callable[[int], None]]:
        """One download; yields a function that takes the bytes held so far."""
        yield lambda held: None
