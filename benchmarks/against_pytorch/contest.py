"""Compiles every mode's models side by side, and then times each in turns with PyTorch."""

import time
from contextlib import contextmanager
from typing import Callable, Iterator, List, NamedTuple, Optional, Sequence

from . import scoring
from .side import Row
from .workers import Stopped, Worker

PYTORCH = "pytorch"
UNFINISHED = "the run did not finish"
_ROUNDS, _TURN_SECONDS, _PROFILED_STEPS = 7, 0.5, 3
_SECONDS_FOR_A_PAIR = 14


class Entrant:
    """One model on one side."""

    def __init__(self, mode: str, name: str, is_fast: bool, worker: Worker, target: Optional[float] = None):
        self.row: Row = {
            "mode": mode,
            "name": name,
            "fast": is_fast,
            "status": "failed",
            "reason": UNFINISHED,
        }
        self.worker, self.target = worker, target
        self.turns: List[Row] = []
        self.is_running = True

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Put a failure in the row, and take away any score."""
        try:
            yield
        except Stopped as stopped:
            self.row.update(stopped.fields)
            self.row.pop("samples_per_s", None)
            self.is_running = False

    def check(self, scale: str, deadline: float) -> None:
        with self.trying():
            self.row.update(self.worker.ask(deadline, "check"))
            scoring.check(self.row, scale)

    def take_turn(self, deadline: float) -> None:
        seconds = _TURN_SECONDS if scoring.is_on_a_card(self.row) else 0
        with self.trying():
            self.turns.append(self.worker.ask(deadline, "turn", seconds))

    def score(self) -> None:
        with self.trying():
            scoring.check_turns(self.row, self.turns)
            self.row.update(scoring.rate(self.row, self.turns), status="passed")
            self.row.pop("reason", None)

    def profile(self, deadline: float) -> None:
        with self.trying():
            found = self.worker.ask(
                deadline, "profile", _PROFILED_STEPS if scoring.is_on_a_card(self.row) else 1
            )
            self.row["profile"] = scoring.profile(self.row, found)


class Heat(NamedTuple):
    """One model in every mode and in PyTorch."""

    ours: List[Entrant]
    peer: Entrant


class Contest:
    def __init__(self, heats: Sequence[Heat], scale: str, deadline: float, save: Callable[[], None]) -> None:
        self._heats, self._scale, self._deadline, self._save = heats, scale, deadline, save
        self._ours = [entrant for heat in heats for entrant in heat.ours]

    def run(self) -> None:
        self._prepare()
        for heat in self._heats:
            self._run_heat(heat)

    def _prepare(self) -> None:
        """Wait for all to compile, but keep the time that the turns need."""
        for entrant in self._ours:
            entrant.worker.send("prepare", entrant.row["name"], self._scale)
        left = self._deadline - time.monotonic()
        deadline = self._deadline - min(_SECONDS_FOR_A_PAIR * len(self._ours), left / 3)
        for heat in self._heats:
            with heat.peer.trying():
                heat.peer.worker.ask(deadline, "start", self._scale)
        for entrant in self._ours:
            with entrant.trying():
                entrant.row.update(entrant.worker.answer(deadline))
            if not entrant.is_running:
                entrant.worker.stop()
            self._save()

    def _run_heat(self, heat: Heat) -> None:
        peer, running = heat.peer, [entrant for entrant in heat.ours if entrant.is_running]
        if peer.is_running:
            with peer.trying():
                peer.row.update(peer.worker.ask(self._patience(), "prepare", peer.row["name"], self._scale))
                peer.check(self._scale, self._patience())
        for entrant in running:
            self._run_pair(entrant, peer)
            entrant.worker.stop()  # The next one needs its memory.
            self._ours.remove(entrant)
            self._save()
        if peer.is_running and not peer.turns:
            peer.row.update(status="skipped", reason="no mode trained this model")
        elif peer.is_running:
            peer.profile(self._patience())
        self._save()

    def _share(self) -> float:
        return (self._deadline - time.monotonic()) / max(1, sum(one.is_running for one in self._ours))

    def _patience(self) -> float:
        """Return when to give up on one answer, so that a side that hangs leaves time for the rest."""
        return min(self._deadline, time.monotonic() + max(60, self._share()))

    def _run_pair(self, entrant: Entrant, peer: Entrant) -> None:
        last_start = time.monotonic() + 0.7 * self._share()
        entrant.check(self._scale, self._patience())
        earlier, order = len(peer.turns), [entrant, peer]
        for _ in range(_ROUNDS if scoring.is_on_a_card(entrant.row) else 2):
            if not entrant.is_running or (entrant.turns and time.monotonic() > last_start):
                break
            for one in order:
                if one.is_running:
                    one.take_turn(self._patience())
            order.reverse()
        for one in order:
            if one.is_running and one.turns:
                one.score()
        if entrant.is_running:
            entrant.profile(self._patience())
        if entrant.is_running:
            turns = peer.turns[earlier:]
            entrant.row.update(scoring.ratio(entrant.row, entrant.turns, peer.row, turns, entrant.target))
