"""Fits a linear model to a corpus as a recipe says. It reads all rows at once, so no Trainer is involved."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from speech_da.about import About
from speech_da.config import Recipe
from speech_da.data_prep.examples.rows import Examples
from speech_da.errors import InputError
from speech_da.evaluation.pooled import evaluate_pooled
from speech_da.evaluation.results import Results
from speech_da.hierarchy import prior_of
from speech_da.inference import PooledPredictor
from speech_da.inference.pooled_predictor import fingerprints
from speech_da.linear import Likelihood, fit_weights, learn_variances
from speech_da.linear.base import LinearModel
from speech_da.linear.fitting import Round, level_variances
from speech_da.linear.logistic import LogisticRegression
from speech_da.linear.parser import Parser
from speech_da.linear.tagger import Tagger
from speech_da.models.partial_pooling import PartiallyPooled
from speech_da.training.example_task import ExampleCorpus

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    """A model and its data, which any method can then be fitted to."""

    model: LinearModel
    train: Mapping[str, Likelihood]
    dev: Mapping[str, Likelihood]
    about: About  # what a checkpoint says of the data

    def fit(self, recipe: Recipe) -> PooledPredictor:
        settings, own = recipe.pooling, recipe.pooling.method == "hierarchical"
        crossed = settings.structure == "crossed"
        hierarchy, variances = prior_of(list(self.train), settings.method, crossed, settings.variances)
        features = self._feature_variances(recipe) if own and settings.feature_variances else None
        weights = PartiallyPooled(torch.zeros(self.model.size), hierarchy, variances, settings.prior, features)
        if settings.learn_variances:
            learn_variances(
                weights,
                self.train,
                self.dev,
                rounds=settings.rounds,
                iterations=settings.iterations,
                tied=not own,
                covariance=own and settings.covariance,
                on_round=_log_round,
            )
            selection = f"variances learned on the dev labels of {'+'.join(self.dev)} (lowest log loss)."
        else:
            fit_weights(weights, self.train, settings.rounds * settings.iterations)
            selection = "variances fixed by the recipe; reads no dev labels."
        about = About(self.about, selection=selection, variances=level_variances(weights))
        about.recipe = recipe
        if own and settings.covariance and settings.learn_variances:
            mixture = weights.memberships(self.train) @ weights.root
            about.covariance = (mixture @ mixture.T).tolist()
        return PooledPredictor(self.model, hierarchy, weights.offsets().detach(), about)

    def _feature_variances(self, recipe: Recipe) -> Tensor:
        variances, names = torch.ones(self.model.size), list(self.model.feature_names)
        for name, variance in recipe.pooling.variance_of_feature.items():
            if name not in names:
                example = f"Its features have names such as {names[len(names) // 2]!r}." if names else "Remove it."
                raise InputError(f"pooling.feature_variances names {name!r}, which this model lacks. {example}")
            self.model.matrices(variances)[0][names.index(name)] = variance
        return variances


class LinearTask(ExampleCorpus):
    """Every domain of `data.source` is trained on, with its labels."""

    def problem(self, recipe: Recipe) -> Problem:
        train, dev = self._source(recipe), self.held_out(recipe.data.source, "dev")
        if recipe.pooling.learn_variances and not dev:
            raise InputError(
                "No domain has dev rows to learn variances on. Add rows, or set pooling.learn_variances=false."
            )
        if recipe.task == "parses":
            train, dev = _short(train, recipe.examples.max_words), dev if recipe.pooling.learn_variances else {}
        model: LinearModel
        if recipe.has_classes:
            model = LogisticRegression(vars(self._features), self._classes(recipe))
        else:
            sentences = [sentence for rows in train.values() for sentence in rows.inputs]
            model = (Tagger if recipe.task == "tags" else Parser).for_sentences(sentences, recipe.examples.min_count)
        about = About(trained_on=torch.cat(list(map(fingerprints, train.values()))), data_digest=self.data_digest())
        for_train, for_dev = ({name: model.likelihood(rows) for name, rows in by.items()} for by in (train, dev))
        return Problem(model, for_train, for_dev, about)

    def data_digest(self) -> str:
        return "".join(self.digest(name)[:16] for name in self.recipe.data.source)

    def load(self, model: Path, device: str) -> PooledPredictor:
        return PooledPredictor.load(model)

    def evaluate(self, model: PooledPredictor, rows: Mapping[str, Examples]) -> Results:
        return evaluate_pooled(model, rows)


def _short(domains: Mapping[str, Examples], most_words: int) -> dict[str, Examples]:
    """The parser's time and memory grow with the square of a sentence's length."""
    kept = {n: e.take(row for row, s in enumerate(e.inputs) if len(s.words) <= most_words) for n, e in domains.items()}
    if empty := [name for name, rows in kept.items() if not len(rows)]:
        raise InputError(f"{empty[0]} has no training sentence of up to {most_words} words. Raise examples.max_words.")
    if left_out := sum(map(len, domains.values())) - sum(map(len, kept.values())):
        log.info("Leaving out %d training sentences of over %d words (examples.max_words).", left_out, most_words)
    return kept


def _log_round(this: Round) -> None:
    log.info("Variances %s: dev loss %.1f", ", ".join(f"{variance:.3g}" for variance in this.variances), this.loss)
