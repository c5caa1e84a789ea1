"""What the DAuto paper shows beside its scores: paired t-tests, PCA and the proxy A-distance."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from statistics import fmean
from typing import Any

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from speech_da.evaluation.results import Results

_MOST_ROWS = 300  # of each domain


def proxy_a_distance(source: Any, target: Any) -> float | None:
    """`2 (1 - 2 e)`, where a linear SVM mistakes the domain of a share `e` of held-out rows (Ben-David et al. 2007).

    Both are `[N, H]`. It is 0 for domains that cannot be told apart, and 2 for domains that always can.
    """
    rows, domains = _balanced(source, target)
    if len(rows) < 8:
        return None
    svm = make_pipeline(StandardScaler(), LinearSVC(C=0.01, random_state=0))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        accuracy = cross_val_score(svm, rows, domains, cv=StratifiedKFold(2, shuffle=True, random_state=0)).mean()
    return max(0.0, float(4 * accuracy - 2))


def projection(source: Any, target: Any) -> dict[str, list[list[float]]] | None:
    """Both domains' rows on their first two joint principal components."""
    rows, domains = _balanced(source, target)
    if min(rows.shape) < 2 or not np.ptp(rows, axis=0).any():
        return None
    points = PCA(2, random_state=0).fit_transform(rows).astype(float)
    points = (points / np.abs(points).max()).round(3)
    return {"source": points[domains == 0].tolist(), "target": points[domains == 1].tolist()}


def t_tests(rows: Sequence[Results]) -> dict[str, dict[str, float]]:
    """Table 4: for each two methods, the mean over tasks and seeds of a two-sided paired t-test's p-value."""
    tasks: dict[Any, dict[str, list[float]]] = defaultdict(dict)
    for row in rows:
        tasks[row["source"], row["target"], row["seed"], row["label_fraction"]][row["method"]] = row["errors"]
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for errors in tasks.values():
        for first, second in permutations(errors, 2):
            if len(errors[first]) > 1:
                found[first][second].append(_p_value(errors[first], errors[second]))
    return {first: {second: fmean(values) for second, values in row.items()} for first, row in found.items()}


def _p_value(first: Sequence[float], second: Sequence[float]) -> float:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # differences that never vary
        return 1.0 if first == second else float(stats.ttest_rel(first, second).pvalue)


def _balanced(source: Any, target: Any) -> tuple[Any, Any]:
    """As many rows of one domain as of the other, and the domain of each."""
    count, random = min(len(source), len(target), _MOST_ROWS), np.random.default_rng(0)
    return np.concatenate([random.permutation(rows)[:count] for rows in (source, target)]), np.repeat([0, 1], count)
