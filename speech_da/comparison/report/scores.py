"""A comparison's rows, averaged over seeds and over pairs of domains."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from statistics import fmean, stdev
from typing import Any

from scipy.special import stdtrit

from speech_da.comparison.report.tables import Figure
from speech_da.metrics import METRICS, Metric, metrics_in
from speech_da.report.page import Results

SELECTIONS = ("target-dev", "label-free")  # the paper's comes first
BASELINE = "no-adapt"
PROXY = "proxy_a_distance"
_METRICS = {**METRICS, PROXY: Metric("proxy A-distance", percent=False, digits=".2f")}

Pair = tuple[str, str]  # source, target


def metrics_of(results: Results) -> list[str]:
    return metrics_in(results["rows"][0]["metrics"]) if results["rows"] else []


class Scores:
    """The rows of one selection rule and one label fraction."""

    def __init__(self, results: Results, selection: str, fraction: float) -> None:
        recipe = results["recipe"]
        self.sources, self.targets = recipe["data"]["source"], recipe["data"]["target"]
        self._rows: dict[Any, dict[int, Results]] = defaultdict(dict)
        rows = [r for r in results["rows"] if (r["selection"], r["label_fraction"]) == (selection, fraction)]
        for row in rows:
            figures = {**row["metrics"], PROXY: row[PROXY]}
            self._rows[(row["source"], row["target"]), row["method"]][row["seed"]] = {**row, "metrics": figures}
        finished = {row["method"] for row in results["rows"]}
        self.methods = [method for method in dict.fromkeys(recipe["compare"]["methods"]) if method in finished]
        self.metrics = metrics_of(results)
        self.pairs: list[Pair] = list(product(self.sources, self.targets))
        self.seeds = sorted({row["seed"] for row in rows})
        # A mean takes only what every method finished, or a method could gain by failing a hard pair.
        self.transfers = [
            pair
            for pair in [pair for pair in self.pairs if pair[0] != pair[1]] or self.pairs
            if self.seeds and all(len(self._rows[pair, method]) == len(self.seeds) for method in self.methods)
        ]

    def figure(self, pair: Pair, method: str, key: str) -> Figure:
        return figure_of(list(self._rows[pair, method].values()), key, len(self.seeds))

    def mean(self, method: str, key: str) -> Figure:
        """Over `transfers`."""
        by_seed = [[self._rows[pair, method][seed]["metrics"][key] for pair in self.transfers] for seed in self.seeds]
        return _over_seeds(key, [fmean(values) for values in by_seed if values and None not in values])

    def change(self, pair: Pair, method: str, key: str) -> float | None:
        """From no-adapt."""
        value, base = self.figure(pair, method, key).value, self.figure(pair, BASELINE, key).value
        return None if method == BASELINE or value is None or base is None else value - base

    def record(self, method: str) -> tuple[int, int]:
        """On how many of `transfers` the headline figure is better than no-adapt's, and on how many worse."""
        key = self.metrics[0]
        losses = [METRICS[key].loss(self.change(pair, method, key) or 0) for pair in self.transfers]
        return sum(loss < 0 for loss in losses), sum(loss > 0 for loss in losses)


def figure_of(rows: Sequence[Results], key: str, seeds: int) -> Figure:
    """From a row for each seed that finished, with its interval over seeds or, for a lone one, over the test rows."""
    values = [row["metrics"][key] for row in rows if row["metrics"][key] is not None]
    if len(values) == seeds == 1:
        return Figure(_METRICS[key], values[0], rows[0]["intervals"].get(key))
    return _over_seeds(key, values)


def _over_seeds(key: str, values: Sequence[float]) -> Figure:
    """The mean, and Student's 95% interval for it."""
    if len(values) < 2:
        return Figure(_METRICS[key], values[0] if values else None)
    mean, margin = fmean(values), float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / math.sqrt(len(values))
    return Figure(_METRICS[key], mean, [mean - margin, mean + margin])
