"""Scores a model of images or texts."""

import logging
import math
from collections.abc import Mapping, Sequence

from speech_da.data_prep.examples.rows import Examples, classes_of, label_key
from speech_da.errors import InputError
from speech_da.evaluation.results import FORMAT_VERSION, Results
from speech_da.heads.classifier import Guess
from speech_da.inference.predictor import Predictor
from speech_da.intervals import ratio_interval

log = logging.getLogger(__name__)


def evaluate_predictor(model: Predictor, domains: Mapping[str, Examples], baseline: Predictor | None = None) -> Results:
    """Accuracy or RMSE with intervals, overall and by domain, and the paired change from `baseline`."""
    if baseline and (bool(baseline.classes), baseline.features.image_size) != (
        bool(model.classes),
        model.features.image_size,
    ):
        raise InputError("--baseline takes other inputs or gives other labels than the model. Name one of its kind.")
    labelled = {name: labelled_rows(name, examples, model.classes) for name, examples in domains.items()}
    after = {name: model.score(examples) for name, examples in labelled.items()}
    before = {name: baseline.score(examples) for name, examples in labelled.items()} if baseline else {}

    def summary(*names: str) -> Results:
        new, old = ([guess for name in names for guess in scores.get(name, ())] for scores in (after, before))
        figures = {**_figures(model, new), "examples": len(new)}
        if old:
            figures["baseline"] = _figures(model, old)
            figures["change"] = _change(model, old, new)
        return figures

    return {
        "format_version": FORMAT_VERSION,
        "selection": model.selection,
        **({"baseline_selection": baseline.selection} if baseline else {}),
        "overall": summary(*labelled),
        "domains": {name: summary(name) for name in labelled},
        "examples": [
            {"name": name, "domain": domain, "label": label, "prediction": model.label_of(guess), "error": guess.error}
            for domain, examples in labelled.items()
            for name, label, guess in zip(examples.names, examples.labels, after[domain], strict=True)
        ],
    }


def labelled_rows(domain: str, examples: Examples, classes: Sequence[str]) -> Examples:
    labelled = examples.labelled()
    if not len(labelled):
        raise InputError(f"{examples.names[0]}: {domain} has no labels to score against. Add them, or use `predict`.")
    if skipped := len(examples) - len(labelled):
        log.warning("%d rows of %s have no label, and are not scored.", skipped, domain)
    known = set(map(label_key, classes))
    if known and (unknown := [label for label in classes_of(labelled) if label_key(label) not in known]):
        log.warning(
            "%s has classes that the model lacks, and they count as errors: %s", domain, ", ".join(unknown[:10])
        )
    return labelled


def _figures(model: Predictor, guesses: Sequence[Guess]) -> Results:
    ((metric, value),) = model.head.metrics(guesses).items()
    bounds = ratio_interval([guess.error or 0 for guess in guesses], [1] * len(guesses), range(len(guesses)))
    return {metric: value, f"{metric}_ci": bounds and sorted(1 - b if model.classes else math.sqrt(b) for b in bounds)}


def _change(model: Predictor, before: Sequence[Guess], after: Sequence[Guess]) -> Results:
    ((metric, new),), (old,) = model.head.metrics(after).items(), model.head.metrics(before).values()
    # The difference of two RMSEs is that of their squares over their sum.
    scale = -1 if model.classes else 1 / (new + old or 1)
    changes = [scale * ((a.error or 0) - (b.error or 0)) for a, b in zip(after, before, strict=True)]
    interval = ratio_interval(changes, [1] * len(after), range(len(after)))
    return {metric: new - old, f"{metric}_ci": interval, "groups": len(after)}
