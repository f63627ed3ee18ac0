"""A refusal to go on, with the exit status that goes with it."""

import sys

USAGE = 2
UNAVAILABLE = 3


class Refusal(Exception):
    def __init__(self, status, message):
        # type: (int, str) -> None
        Exception.__init__(self, message)
        self.status = status


def say(message):
    # type: (str) -> None
    sys.stderr.write("dlstrata: %s\n" % message)
    sys.stderr.flush()
