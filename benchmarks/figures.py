"""The measures of against_baseline.py, their targets, and the table that it prints."""

import itertools
import statistics
import sys
from collections import defaultdict

# measure -> its unit, and the bounds that meet the target. With a baseline, they are ratios.
MEASURES = {
    "cold build": ("s", None, 1.25),
    "cold build, CPU time": ("s", None, None),
    "from a clean machine to Theano's first step": ("s", None, 0.65),
    "disk after a first build, and the image": ("GB", None, 1.6),
    "cold build at 200 Mbit/s": ("s", None, None),
    "rebuild, one package added": ("s", None, 0.15),
    "the same, after another stack": ("s", None, 0.15),
    "rebuild, nothing changed": ("s", None, 1.5),
    "10.0 pushed after 9.2": ("GB", None, 0.85),
    "size, three backends": ("GB", None, 0.82),
    "size, Theano alone": ("GB", None, 0.42),
    "size, cuda11.8-cudnn8-tf1": ("GB", None, 5.0),
    "Theano, first convnet step": ("s", None, 0.125),
    "Theano, first step, unwarmed model": ("s", None, 0.5),
    "training, theano": ("samples/s", 1.25, None),
    "training, tensorflow": ("samples/s", 1.0, None),
    "training, cntk": ("samples/s", 1.0, None),
    "entrypoint overhead": ("ms", None, 100),
    "host memory, build": ("MB", None, 300),
    "host memory, bundle": ("MB", None, 300),
    "host memory, publish": ("MB", None, 300),
}


def spread(values):
    if not values:
        return ""
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.3g}" + (f" ({low:.3g} to {high:.3g})" if len(values) > 1 else "")


class Figures:
    def __init__(self, measures=MEASURES):
        self._measures = measures
        self._pairs = defaultdict(list)
        self._turns = defaultdict(lambda: itertools.cycle([1, -1]))

    def both(self, measure, ours, plain):
        """The sides take turns at going first, so that a drift in the machine's speed favours neither."""
        order = next(self._turns[measure])
        return [work() for work in (ours, plain)[::order]][::order]

    def record(self, measure, ours, plain=None):
        against = f" against {plain:.3f}" if plain else ""
        print(f"{measure}: {ours:.3f} {self._measures[measure][0]}{against}", file=sys.stderr, flush=True)
        self._pairs[measure].append((ours, plain))

    def table(self):
        rows = [
            ["measure", "runs", "dlstrata", "compared with", "ratio", "within pairs", "target"],
            ["---"] * 7,
        ]
        for measure, (unit, least, most) in self._measures.items():
            if pairs := self._pairs[measure]:
                ours, plain = [a for a, _ in pairs], [b for _, b in pairs if b]
                ratios = [a / b for a, b in pairs if b]
                judged, ratio, target = [statistics.median(ratios or ours)], "", ""
                if ratios:
                    judged.append(statistics.median(ours) / statistics.median(plain))
                    ratio = f"{judged[1]:.3g}"
                if least or most:
                    met = min(judged) >= least if least else max(judged) <= most
                    target = f"{'≥' if least else '≤'} {least or most}: {'met' if met else '**missed**'}"
                rows.append(
                    [
                        f"{measure}, {unit}",
                        len(pairs),
                        spread(ours),
                        spread(plain),
                        ratio,
                        spread(ratios),
                        target,
                    ]
                )
        return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)
