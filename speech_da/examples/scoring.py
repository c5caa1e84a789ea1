"""Scores a model of images, texts or sentences. Each figure is a ratio of sums over the rows, or the root of one."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from speech_da.errors import InputError
from speech_da.evaluation.results import FORMAT_VERSION, Results
from speech_da.examples.predictor import BasePredictor
from speech_da.examples.rows import Counts, Examples, classes_of, label_key
from speech_da.intervals import resampled_ratios

log = logging.getLogger(__name__)


def evaluate_files(
    model: BasePredictor, paths: Sequence[Path], baseline: BasePredictor | None, domain: str | None
) -> Results:
    """Scores the rows that are marked as test, or else all, less those that either model was trained on."""
    chosen = defaultdict[str, list[Examples]](list)
    for name, parts in (item for path in paths for item in model.read(path).items()):
        if "test" in parts and len(parts) > 1:
            log.info("Scoring only the rows of %s that are marked as test.", name)
        chosen[domain or name] += [parts["test"]] if "test" in parts else parts.values()
    domains = {name: Examples.join(parts) for name, parts in chosen.items()}
    records = [each.about.trained_on for each in (model, baseline) if each]
    if any(record is None for record in records):
        log.warning("A checkpoint does not list its training rows. Give it none of them, or train it again.")
    seen = {key for record in records if record is not None for key in record.tolist()}
    new = {n: e.take(row for row, key in enumerate(e.fingerprints()) if key not in seen) for n, e in domains.items()}
    if not any(new.values()):
        log.warning("Every one of these rows was trained on, so the figures say nothing about new ones.")
        new = domains
    if left_out := sum(map(len, domains.values())) - sum(map(len, new.values())):
        log.warning("Leaving out %d rows that were trained on.", left_out)
    return evaluate(model, {name: rows for name, rows in new.items() if rows}, baseline)


def evaluate(model: BasePredictor, domains: Mapping[str, Examples], baseline: BasePredictor | None = None) -> Results:
    """Its figures with intervals, overall and by domain, and the paired change from `baseline`."""
    if baseline and len({(m.task, bool(m.classes), m.features.image_size) for m in (model, baseline)}) > 1:
        raise InputError("--baseline takes other inputs or gives other labels than the model. Name one of its kind.")
    labelled = {name: _labelled(name, examples, model.classes) for name, examples in domains.items()}
    model.check_domains(list(domains))
    after = {name: model.score(examples, name) for name, examples in labelled.items()}
    before = {name: baseline.score(examples, name) for name, examples in labelled.items() if baseline}

    def summary(*names: str) -> Results:
        new, count = _joined([after[name][0] for name in names]), sum(len(labelled[name]) for name in names)
        figures = {**_figures(new), "examples": count}
        if before:
            old = _joined([before[name][0] for name in names])
            figures |= {"baseline": _figures(old), "change": {**_figures(new, old), "groups": count}}
        return figures

    return {
        "format_version": FORMAT_VERSION,
        "selection": model.selection,
        **({"baseline_selection": baseline.selection} if baseline else {}),
        "overall": summary(*labelled),
        "domains": {name: summary(name) for name in labelled},
        "examples": [
            {"name": name, "domain": domain, **row}
            for domain, examples in labelled.items()
            for name, row in zip(examples.names, after[domain][1], strict=True)
        ],
    }


def _labelled(domain: str, examples: Examples, classes: Sequence[str]) -> Examples:
    if not (labelled := examples.labelled()):
        raise InputError(f"{examples.names[0]}: {domain} has no labels to score against. Add them, or use `predict`.")
    if skipped := len(examples) - len(labelled):
        log.warning("%d rows of %s have no label, and are not scored.", skipped, domain)
    known = set(map(label_key, classes))
    if known and (unknown := ", ".join([c for c in classes_of(labelled) if label_key(c) not in known][:10])):
        log.warning("%s has classes that the model lacks, and they count as errors: %s", domain, unknown)
    return labelled


def _joined(parts: Sequence[Counts]) -> Counts:
    return {key: [pair for part in parts for pair in part[key]] for key in parts[0]}


def _figures(counts: Counts, before: Counts | None = None) -> Results:
    """Or their paired changes from `before`. A figure with nothing to count is None."""

    def resampled(key: str, pairs: Sequence[Any]) -> Any:
        return resampled_ratios(pairs) ** (0.5 if key == "rmse" else 1)

    figures: Results = {}
    for key, pairs in counts.items():
        if before:
            draws = resampled(key, pairs) - resampled(key, before[key])
        else:  # sorted, so that the order of the rows does not move the interval
            draws = resampled(key, sorted(pairs, key=lambda pair: pair[::-1]))
        is_counted = any(total for _, total in pairs)
        figures[key] = float(draws[0]) if is_counted else None
        figures[f"{key}_ci"] = np.percentile(draws[1:], [2.5, 97.5]).tolist() if is_counted and pairs[1:] else None
    return figures
