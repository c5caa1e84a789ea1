"""Scores a linear model. Accuracy, F1, UAS and LAS are each a ratio of sums over the rows."""

from collections.abc import Mapping

import numpy as np

from speech_da.data_prep.examples.rows import Examples
from speech_da.errors import InputError
from speech_da.evaluation.predictions import labelled_rows
from speech_da.evaluation.results import FORMAT_VERSION, Results
from speech_da.inference import PooledPredictor
from speech_da.intervals import change_interval, ratio_interval
from speech_da.linear.base import Counts


def evaluate_pooled(
    model: PooledPredictor, domains: Mapping[str, Examples], baseline: PooledPredictor | None = None
) -> Results:
    """Its figures with intervals, overall and by domain, and the paired change from `baseline`."""
    if baseline and baseline.task != model.task:
        raise InputError(f"--baseline is a model of {baseline.task}, not of {model.task}. Name one of its kind.")
    labelled = {name: labelled_rows(name, rows, getattr(model.model, "classes", ())) for name, rows in domains.items()}
    model.note_unknown(list(domains))
    after, before = _counts(model, labelled), _counts(baseline, labelled) if baseline else {}

    def summary(*names: str) -> Results:
        new = _joined([after[name] for name in names])
        figures = {**_figures(new), "examples": sum(len(labelled[name]) for name in names)}
        if before:
            old = _joined([before[name] for name in names])
            figures["baseline"], figures["change"] = _figures(old), {"groups": figures["examples"]}
            for key in new:
                figures["change"][key] = figures[key] - figures["baseline"][key]
                figures["change"][f"{key}_ci"] = change_interval(old[key].tolist(), new[key].tolist())
        return figures

    return {
        "format_version": FORMAT_VERSION,
        "selection": model.selection,
        **({"baseline_selection": baseline.selection} if baseline else {}),
        "overall": summary(*labelled),
        "domains": {name: summary(name) for name in labelled},
        "examples": [
            {"name": name, "domain": domain, **{key: counts[row].tolist() for key, counts in after[domain].items()}}
            for domain, examples in labelled.items()
            for row, name in enumerate(examples.names)
        ],
    }


def _counts(predictor: PooledPredictor, domains: Mapping[str, Examples]) -> dict[str, Counts]:
    model = predictor.model
    return {name: model.counts(model.predict(predictor.weights(name), rows), rows) for name, rows in domains.items()}


def _joined(parts: list[Counts]) -> Counts:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _figures(counts: Counts) -> Results:
    figures: Results = {}
    for key, rows in counts.items():
        numerators, denominators = rows.T.tolist()
        figures[key] = sum(numerators) / max(1, sum(denominators))
        figures[f"{key}_ci"] = ratio_interval(numerators, denominators, range(len(rows)))
    return figures
