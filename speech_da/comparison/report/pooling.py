"""The report of `compare` on partial pooling: one page, and its tables as CSV and LaTeX."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from speech_da.comparison.report import plots
from speech_da.comparison.report.scores import BASELINE, figure_of, metrics_of
from speech_da.comparison.report.tables import Figure, Table, write_table
from speech_da.metrics import METRICS, Metric, verdict
from speech_da.report.page import REPORT, Results, write_page

_METHODS = {
    BASELINE: "is the starting model, without adapters.",
    "separate": "gives each domain its own weights, and shares nothing.",
    "pooled": "gives all domains one set of weights.",
    "augmented": "adds each domain's own weights to shared ones, with the same variance for both.",
    "hierarchical": "does the same, and lets the data say how much to share.",
}
_VARIANCE, _CORRELATION = Metric("variance", False, digits=".3g"), Metric("correlation", False, digits=".2f")


class Section(NamedTuple):
    """All that is shown for one amount of training data. `tables` are by file name."""

    title: str
    verdict: str
    tables: dict[str, Table]
    picture: str | None


def write_report(results: Results, folder: Path) -> None:
    sections = _sections(results, pictures=True)
    for number, section in enumerate(sections, start=1):
        for name, table in section.tables.items():
            write_table(table, folder / "tables" / (name + f"-{number}" * (len(sections) > 1)))
    ran = {row["method"] for row in results["rows"]}
    write_page(
        folder / REPORT,
        "pooling.html",
        "speech_da.comparison",
        results=results,
        recipe=results["recipe"],
        sections=sections,
        metrics={key: METRICS[key] for key in metrics_of(results)},
        methods={method: text for method, text in _METHODS.items() if method in ran},
        seeds=len({row["seed"] for row in results["rows"]}),
    )


def format_means(results: Results) -> str:
    """Each section's first table, for the terminal."""
    metric, split = METRICS[metrics_of(results)[0]], results["recipe"]["data"]["score_split"]
    lines = [f"{metric.title}, the mean over domains on the {split} split, with 95% intervals over its rows."]
    for section in _sections(results, pictures=False):
        lines += ["", section.title, str(section.tables["means"]), *filter(None, [section.verdict])]
    return "\n".join(lines)


def _sections(results: Results, pictures: bool) -> list[Section]:
    def size(item: Results) -> tuple[float, float]:
        return item["label_fraction"], item["minutes"] or math.inf

    trained = {size(mean) for mean in results["means"] if mean["method"] != BASELINE}
    sections = []
    for own in sorted(trained or set(map(size, results["means"]))):
        rows, means = (
            _in_order(item for item in results[key] if size(item) == own or item["method"] == BASELINE)
            for key in ("rows", "means")
        )
        keys, sources = metrics_of(results), results["recipe"]["data"]["source"]
        tables = {"means": _means(means, METRICS[keys[0]]), **{key: _by_domain(rows, key) for key in keys}}
        points = _path([row for row in rows if row["target"] in sources] or rows, keys[0])
        tables |= {"variances": _variances(rows), "path": _path_table(points, METRICS[keys[0]])}
        if covariance := next((row["covariance"] for row in rows if row.get("covariance")), None):
            tables["correlations"] = _correlations(covariance, sources)
        picture = plots.pooling_path(points, METRICS[keys[0]]) if pictures and len(points) > 1 else None
        sections.append(Section(_title(*own), _verdict(means, keys[0]), tables, picture))
    return sections


def _in_order(items: Iterable[Results]) -> list[Results]:
    return sorted(items, key=lambda item: list(_METHODS).index(item["method"]))


def _title(fraction: float, minutes: float) -> str:
    if minutes < math.inf:
        return f"With {minutes:g} transcribed minute{'s' * (minutes != 1)} an accent"
    return "With all the training labels" if fraction == 1 else f"With {100 * fraction:g}% of the training labels"


def _verdict(means: Sequence[Results], key: str) -> str:
    parts = []
    for mean in means:
        if mean["method"] in ("separate", "pooled") and (gap := mean["hierarchical_change"]):
            found = verdict({key: gap["value"], f"{key}_ci": gap["interval"], "groups": mean["groups"]})
            words = f"{found} than" if found in ("better", "worse") else "not clearly different from"
            parts.append(f"{words} {mean['method']}")
    return f"Hierarchical is {', and '.join(parts)}." if parts else ""


def _means(means: Sequence[Results], metric: Metric) -> Table:
    rows: list[list[str | Figure]] = []
    for mean in means:
        change = mean["hierarchical_change"] or {"value": None, "interval": None}
        gap = Figure(metric._replace(digits=".2f"), change["value"], change["interval"])
        rows.append([mean["method"], Figure(metric, mean["value"], mean["interval"]), gap])
    return Table(["Method", metric.title, "Hierarchical less this"], rows)


def _by_domain(rows: Sequence[Results], key: str) -> Table:
    def figure(target: str, method: str) -> Figure:
        own = [row for row in rows if (row["target"], row["method"]) == (target, method)]
        return figure_of(own, key, len(own))

    methods, targets = (list(dict.fromkeys(row[name] for row in rows)) for name in ("method", "target"))
    return Table(["Domain", *methods], [[target, *(figure(target, m) for m in methods)] for target in targets])


def _variances(rows: Sequence[Results]) -> Table:
    """Of the first seed."""
    by_method = {row["method"]: row["variances"] for row in reversed(rows) if row["variances"]}
    levels = list(dict.fromkeys(level for variances in by_method.values() for level in variances))
    lines = [[m, *(Figure(_VARIANCE, own.get(level)) for level in levels)] for m, own in reversed(by_method.items())]
    return Table(["Method", *levels], lines)


def _correlations(covariance: Sequence[Sequence[float]], names: Sequence[str]) -> Table:
    spreads = [math.sqrt(row[number]) for number, row in enumerate(covariance)]
    lines: list[list[str | Figure]] = [
        [name, *(Figure(_CORRELATION, value / spread / other) for value, other in zip(row, spreads, strict=True))]
        for name, row, spread in zip(names, covariance, spreads, strict=True)
    ]
    return Table(["Domain", *names], lines)


def _path(rows: Sequence[Results], key: str) -> list[tuple[str, float, float]]:
    """Each point's method, or none; its shared part of the variance; and its mean over domains and seeds."""
    found = defaultdict(list)
    for row in rows:
        if row["shared"] is not None:
            found[row["method"], -1].append((row["shared"], row["metrics"][key]))
        for number, point in enumerate(row["path"]):
            found["", number].append((point["shared"], point["metrics"][key]))
    points = [(name, fmean(x for x, _ in own), fmean(y for _, y in own)) for (name, _), own in found.items()]
    return sorted(points, key=lambda point: point[1])


def _path_table(points: Sequence[tuple[str, float, float]], metric: Metric) -> Table:
    lines: list[list[str | Figure]] = [[name, Figure(_CORRELATION, x), Figure(metric, y)] for name, x, y in points]
    return Table(["Method", "Shared part of the variance", metric.title], lines)
