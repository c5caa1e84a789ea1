"""Fits a linear model to a corpus as a recipe says. It reads all rows at once, so no Trainer is involved."""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import Recipe
from speech_da.devices import DeviceName, note_cpu_only
from speech_da.errors import InputError
from speech_da.evaluation.results import Results
from speech_da.examples.corpus import ExampleCorpus
from speech_da.examples.rows import Examples
from speech_da.examples.task import ExampleTask
from speech_da.hierarchy import prior_of
from speech_da.linear.base import Likelihood, LinearModel
from speech_da.linear.conll import sentence_domains
from speech_da.linear.fitting import fit_weights, learn_variances, level_variances
from speech_da.linear.logistic import LogisticRegression
from speech_da.linear.parser import Parser
from speech_da.linear.predictor import PooledPredictor, load_predictor
from speech_da.linear.tagger import Tagger
from speech_da.metrics import metrics_in
from speech_da.models import PartiallyPooled
from speech_da.training import folder as run_folder
from speech_da.training.hardware import is_first_rank

log = logging.getLogger(__name__)


def train(
    recipe: Recipe, corpus: str | os.PathLike[str], out: str | os.PathLike[str], **options: Any
) -> Results | None:
    """As `speech_da.training.train`, for images, texts and sentences: a linear model if it pools, or else a network."""
    return (LinearTask if recipe.pools else ExampleTask)(recipe, Path(corpus), one_run=True).train(Path(out), **options)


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
            effort: dict[str, Any] = settings.model_dump(include={"rounds", "iterations"})
            learn_variances(
                weights, self.train, self.dev, tied=not own, covariance=own and settings.covariance, **effort
            )
            selection = f"variances learned on the dev labels of {'+'.join(self.dev)} (lowest log loss)."
        else:
            fit_weights(weights, self.train, settings.rounds * settings.iterations)
            selection = "variances fixed by the recipe; reads no dev labels."
        about = About(self.about, selection=selection, variances=level_variances(weights))
        about.recipe, about.hierarchy = recipe, asdict(hierarchy)
        if own and settings.covariance and settings.learn_variances:
            mixture = weights.memberships(self.train) @ weights.root
            about.covariance = (mixture @ mixture.T).tolist()
        return PooledPredictor(weights.offsets().detach(), about)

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
        about = About(format_version=checkpoint.FORMAT_VERSION, linear=dict(vars(model)))
        about.trained_on, about.data_digest = self._trained_on(recipe), self._data_digest()
        for_train, for_dev = ({name: model.likelihood(rows) for name, rows in by.items()} for by in (train, dev))
        return Problem(model, for_train, for_dev, about)

    def _data_digest(self) -> str:
        return "".join(self.digest(name)[:16] for name in self.recipe.data.source)

    def load(self, model: str | Path, device: str) -> Any:
        return load_predictor(model)

    def train(
        self,
        out: Path,
        devices: int | None = None,
        resume: bool = False,
        wandb: bool = False,
        device: DeviceName = None,
    ) -> Results | None:
        """A fit takes minutes and saves only at its end, so resuming starts it again."""
        recipe, best = self.recipe, out / checkpoint.BEST
        note_cpu_only(device, "A linear model")
        if (devices or 1) > 1:
            log.warning("A linear model is fitted in one process, on all cores. --devices has no effect.")
        if not is_first_rank():
            return None
        with run_folder.claim(out, resume):
            if best.exists():
                model = self.load(best, "cpu")
                run_folder.require_same_settings(out, model.about, recipe)
                if model.about.data_digest != self._data_digest():
                    raise InputError(f"{out} was fitted to other rows. Use those, or another --out.")
            else:
                log.info("Fitting in %s: %s weights on %s.", out, recipe.pooling.method, "+".join(recipe.data.source))
                model = self.problem(recipe).fit(recipe)
                run_folder.write_recipe(out, recipe)
                model.save(best)
            run_folder.mark_finished(out)
            domains = list(filter(model.serves, recipe.data.source + recipe.data.target))
            results = self._score(model, self.held_out(domains, recipe.data.score_split), out)
        if wandb and results:
            from speech_da.training.tracking import log_table

            keys = metrics_in(results["overall"])
            rows = [[name, *(figures[key] for key in keys)] for name, figures in results["domains"].items()]
            log_table(recipe, out, [["domain", *keys], *rows])
        return results

    def _find(self, recipe: Recipe, corpus: Path) -> dict[str, Any]:
        return super()._find(recipe, corpus) if recipe.has_classes else sentence_domains(corpus, recipe.task)


def _short(domains: Mapping[str, Examples], most_words: int) -> dict[str, Examples]:
    """The parser's time and memory grow with the square of a sentence's length."""
    kept = {n: e.take(row for row, s in enumerate(e.inputs) if len(s.words) <= most_words) for n, e in domains.items()}
    if empty := [name for name, rows in kept.items() if not len(rows)]:
        raise InputError(f"{empty[0]} has no training sentence of up to {most_words} words. Raise examples.max_words.")
    if left_out := sum(map(len, domains.values())) - sum(map(len, kept.values())):
        log.info("Leaving out %d training sentences of over %d words (examples.max_words).", left_out, most_words)
    return kept
