"""Pictures to embed, such as the DAuto paper's figures 3 and 4. They hold no text of the user's."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure as Canvas

from speech_da.comparison.report.tables import Figure
from speech_da.metrics import Metric
from speech_da.report.page import data_uri

_COLOURS = ("#555555", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")  # told apart by most eyes


def projections(by_method: Mapping[str, Mapping[str, Sequence[Sequence[float]]]]) -> str:
    """A panel for each method, with the source's and the target's points."""
    figure = Canvas((2.1 * len(by_method), 2.3), layout="constrained")
    for number, (method, points) in enumerate(by_method.items(), start=1):
        axes: Any = figure.add_subplot(1, len(by_method), number)
        in_turn = [point for pair in zip(points["source"], points["target"], strict=True) for point in pair]
        colours = list(_COLOURS[1:3]) * len(points["source"])  # in turn, so that neither domain hides the other
        axes.scatter(*zip(*in_turn, strict=True), s=7, c=colours, alpha=0.7, linewidths=0)
        axes.set(xticks=[], yticks=[])
        axes.set_title(method, fontsize=10)
    return _embedded(figure)


def curves(fractions: Sequence[float], by_method: Mapping[str, Sequence[Figure]], size: float) -> str:
    """Each method's figure against the share of source labels, `size` inches wide."""
    axes, shares = Canvas((size, 0.65 * size), layout="constrained").subplots(), [100 * part for part in fractions]
    for (method, figures), colour, marker in zip(by_method.items(), _COLOURS, "osD^vP*", strict=False):
        metric = figures[0].metric
        values = [float("nan") if f.value is None else f.value * (100 if metric.percent else 1) for f in figures]
        axes.plot(shares, values, color=colour, marker=marker, markersize=4, label=method)
        axes.set(xlabel="Source labels used, %", ylabel=metric.title, xticks=shares)
    return _with_legend(axes)


def pooling_path(points: Sequence[tuple[str, float, float]], metric: Metric) -> str:
    """Each point is a method or none, the shared part of the variance, and a score. Hierarchical stands apart."""
    axes = Canvas((5.4, 3.2), layout="constrained").subplots()
    axes.plot(
        *zip(*((x, 100 * y) for name, x, y in points if name != "hierarchical"), strict=True), ".-", c=_COLOURS[0]
    )
    for (name, x, y), colour in zip((point for point in points if point[0]), _COLOURS[1:], strict=False):
        size, marker = (130, "*") if name == "hierarchical" else (45, "o")
        axes.scatter(x, 100 * y, size, colour, marker=marker, label=name, zorder=3)
    axes.set(xlabel="Shared part of the variance", ylabel=metric.title, xlim=(-0.05, 1.05))
    return _with_legend(axes)


def _with_legend(axes: Any) -> str:
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8, frameon=False)
    return _embedded(axes.figure)


def _embedded(figure: Any) -> str:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
    return data_uri("image/png", picture.getvalue())
