"""The values of lambda and mu that a cell tries."""

import math
from collections.abc import Callable
from itertools import product

from speech_da.comparison.plan import LAMBDA, MU
from speech_da.config import Recipe

Point = dict[str, float]  # weights by their recipe keys


def best_point(recipe: Recipe, score: Callable[[Point], float]) -> Point:
    """The point with the lowest score. It is asked once for each rule, so that no rule steers another's search."""
    settings, weights = recipe.compare, recipe.flat()
    ranges = {key: values for key, values in ((LAMBDA, settings.lambdas), (MU, settings.mus)) if weights[key]}
    if settings.search == "none":
        ranges = {key: (weights[key],) for key in ranges}
    if settings.search != "optuna":
        return min((dict(zip(ranges, values, strict=True)) for values in product(*ranges.values())), key=score)

    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=recipe.seed, n_startup_trials=math.ceil(settings.trials / 2))
    study = optuna.create_study(sampler=sampler)
    study.optimize(
        lambda trial: score({key: trial.suggest_float(key, min(v), max(v), log=True) for key, v in ranges.items()}),
        n_trials=settings.trials,
    )
    return study.best_params
