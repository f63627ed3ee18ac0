"""What both sides do in their own processes: each line on stdin names a method, and gets a line of JSON."""

import cProfile
import json
import os
import pstats
import sys
import time
import traceback
from pathlib import Path
from typing import Any, Callable, Dict, List

Row = Dict[str, Any]
Step = Callable[[], float]  # It copies a batch from host memory, trains on it, and reads the loss back.


class Skip(Exception):
    """This side cannot train the model, for a reason that is no fault."""


class Side:
    step: Step

    def turn(self, seconds: float) -> Row:
        """Train for that long, after one step that is not timed, since the card comes from the other side."""
        losses = [self.step()]
        start = time.perf_counter()
        while len(losses) < 2 or time.perf_counter() - start < seconds:
            losses.append(self.step())
        return {"steps": len(losses) - 1, "seconds": time.perf_counter() - start, "loss": losses[-1]}

    def profile(self, steps: int) -> Row:
        """Return what one step calls, and the host's milliseconds in it, which include waits for the card."""
        python = cProfile.Profile()
        for _ in range(steps):
            python.runcall(self.step)
        functions = [
            {"name": f"{name} ({Path(file).name})", "calls": calls, "host_ms": 1000 * own}
            for (file, _, name), (_, calls, own, _, _) in pstats.Stats(python).stats.items()
        ]
        return {"ops": _for_each_step(self.ops(steps), steps), "python": _for_each_step(functions, steps)}

    def ops(self, steps: int) -> List[Row]:
        """Take that many steps, and list the ops with their `name`, `calls` and `host_ms`."""
        raise NotImplementedError


def _for_each_step(entries: List[Row], steps: int) -> List[Row]:
    """Add up the entries of each name, and divide by the steps."""
    totals: Dict[str, Dict[str, float]] = {}
    for entry in entries:
        total = totals.setdefault(entry.pop("name"), {})
        total.update({key: total.get(key, 0) + value / steps for key, value in entry.items()})
    return [{"name": name, **{key: round(sum_, 3) for key, sum_ in totals[name].items()}} for name in totals]


def serve(make: Callable[[], Side]) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # The frameworks print too.
    side = None
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            side = side or make()
            answer = getattr(side, method)(*arguments)
        except Skip as reason:
            answer = {"status": "skipped", "reason": str(reason)}
        except Exception as error:
            traceback.print_exc()
            text = " ".join(f"{type(error).__name__}: {error}".split())
            answer = {
                "status": "failed",
                "reason": text if len(text) < 600 else f"{text[:300]} ... {text[-300:]}",
            }
        print(json.dumps(answer), file=answers)
