"""The report on methods that adapt from one domain to another: one page, and its tables as CSV and LaTeX."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from speech_da.comparison.report import paper, plots
from speech_da.comparison.report.scores import BASELINE, PROXY, SELECTIONS, Pair, Scores
from speech_da.comparison.report.tables import Figure, Table, write_table
from speech_da.metrics import METRICS, Metric
from speech_da.report.page import REPORT, Results, write_page

_METHODS = {
    "no-adapt": ("No-adapt", "learns from the source alone. It is the baseline."),
    "msda": ("mSDA", "fits a denoising map to both domains, then a linear SVM to the source."),
    "ladder": ("Ladder", "learns to denoise every layer, on both domains."),
    "dann": ("DANN", "learns to hide from a discriminator which domain an input is from."),
    "dauto": ("DAuto", "hides the domain from a discriminator, and also learns to reconstruct the input."),
    "self-training": ("Self-training", "also learns its own confident answers on the target."),
    "dauto+self-training": ("DAuto + self-training", "is DAuto that also learns its own answers on the target."),
    "msda+self-training": ("mSDA + self-training", "is mSDA whose classifier also learns its answers on the target."),
}
_NAMES = {method: name for method, (name, _) in _METHODS.items()}
_P_VALUE = Metric("p", percent=False, digits=".3f")
_MOST_PICTURES = 30  # of each kind

Rows = list[list[str | Figure]]


def write_report(results: Results, folder: Path) -> None:
    scores = _by_selection(results)
    first = scores[SELECTIONS[0]]
    tables = {"means": _means(results, scores), "proxy-a-distance": _by_pair(first, PROXY)}
    for selection, chosen in scores.items():
        tables |= {f"{key}-{selection}": _by_pair(chosen, key) for key in chosen.metrics}
        tables[f"t-tests-{selection}"] = _t_tests(results["t_tests"][selection], chosen)
    by_fraction = {fraction: Scores(results, SELECTIONS[0], fraction) for fraction in _fractions(results)}
    tables["label-fractions"] = _by_fraction(by_fraction)
    for name, table in tables.items():
        write_table(table, folder / "tables" / name)
    write_page(
        folder / REPORT,
        "comparison.html",
        "speech_da.comparison",
        results=results,
        recipe=results["recipe"],
        scores=scores,
        metrics=METRICS,
        methods=_METHODS,
        tables=tables,
        finding=_finding(scores),
        published=_published(results),
        caveats=_caveats(results),
        projections=_projections(results),
        fractions=list(by_fraction),
        curves=_curves(by_fraction) if len(by_fraction) > 1 else {},
    )


def format_means(results: Results) -> str:
    """The page's first table, for the terminal."""
    scores = _by_selection(results)
    table, first = _means(results, scores), scores[SELECTIONS[0]]
    lines = [
        f"{METRICS[first.metrics[0]].title}, the mean on the {results['recipe']['data']['score_split']} split. "
        f"Pairs of domains: {len(first.transfers)}. Seeds: {len(first.seeds)}.\n",
        str(table),
        "\nRule target-dev reads the target's dev labels, as the paper does. Rule label-free reads none.",
    ]
    return "\n".join(lines + _caveats(results))


def _caveats(results: Results) -> list[str]:
    on_dev = results["recipe"]["data"]["score_split"] == "dev"
    return paper.caveats(results) + on_dev * ["These figures are on dev, which also made the choices, so they flatter."]


def _fractions(results: Results) -> list[float]:
    return sorted({row["label_fraction"] for row in results["rows"]}) or [1.0]


def _by_selection(results: Results) -> dict[str, Scores]:
    """With the most labels that any cell had."""
    return {selection: Scores(results, selection, _fractions(results)[-1]) for selection in SELECTIONS}


def _published(results: Results) -> Mapping[tuple[Pair, str], float]:
    return paper.published(results) if _fractions(results)[-1] == 1 else {}


def _means(results: Results, scores: Mapping[str, Scores]) -> Table:
    first, published = scores[SELECTIONS[0]], _published(results)
    has_paper = first.transfers and all((pair, BASELINE) in published for pair in first.transfers)
    rows: Rows = []
    for method in first.methods:
        key = first.metrics[0]
        rows.append([_NAMES[method], *(chosen.mean(method, key) for chosen in scores.values())])
        if has_paper:
            values = [published[pair, method] for pair in first.transfers if (pair, method) in published]
            rows[-1].append(Figure(METRICS[key], fmean(values) if values else None))
    return Table(["Method", *scores, *(["The paper"] if has_paper else [])], rows)


def _finding(scores: Mapping[str, Scores]) -> dict[str, str]:
    """The best method under each rule."""

    def best(chosen: Scores) -> str:
        key = chosen.metrics[0]
        return min(chosen.methods, key=lambda method: METRICS[key].loss(chosen.mean(method, key).value or 0))

    return {selection: best(chosen) for selection, chosen in scores.items() if chosen.transfers}


def _by_pair(scores: Scores, key: str) -> Table:
    rows: Rows = [[*pair, *(scores.figure(pair, method, key) for method in scores.methods)] for pair in scores.pairs]
    shown = [row for row, pair in zip(rows, scores.pairs, strict=True) if key != PROXY or pair[0] != pair[1]]
    return Table(["Source", "Target", *(_NAMES[method] for method in scores.methods)], shown)


def _by_fraction(by_fraction: Mapping[float, Scores]) -> Table:
    methods = next(iter(by_fraction.values())).methods
    rows: Rows = [
        [f"{share:g}", *(s.mean(method, s.metrics[0]) for method in methods)] for share, s in by_fraction.items()
    ]
    return Table(["Share of labels", *(_NAMES[method] for method in methods)], rows)


def _t_tests(p_values: Mapping[str, Mapping[str, float]], scores: Scores) -> Table:
    methods = scores.methods
    rows: Rows = [[_NAMES[a], *(Figure(_P_VALUE, p_values.get(a, {}).get(b)) for b in methods)] for a in methods]
    return Table(["Method", *(_NAMES[method] for method in methods)], rows)


def _projections(results: Results) -> dict[Pair, str]:
    by_pair: dict[Pair, dict[str, Any]] = defaultdict(dict)
    for item in results["projections"]:
        by_pair[item["source"], item["target"]][_NAMES[item["method"]]] = item["projection"]
    return {pair: plots.projections(by_pair[pair]) for pair in list(by_pair)[:_MOST_PICTURES]}


def _curves(by_fraction: Mapping[float, Scores]) -> dict[Pair | None, str]:
    """The mean's picture under None, then each pair's."""
    first = next(iter(by_fraction.values()))

    def picture(pair: Pair | None) -> str:
        key = first.metrics[0]
        lines = {
            _NAMES[m]: [s.figure(pair, m, key) if pair else s.mean(m, key) for s in by_fraction.values()]
            for m in first.methods
        }
        return plots.curves(list(by_fraction), lines, 4.2 if pair else 6)

    return {pair: picture(pair) for pair in [None, *first.pairs[:_MOST_PICTURES]]}
