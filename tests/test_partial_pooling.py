"""The prior, against scikit-learn, closed forms and simulated data."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.linear_model import LogisticRegression
from torch.nn import functional as F

from speech_da.hierarchy import Hierarchy, prior_of
from speech_da.linear import Likelihood, fit_weights, learn_variances
from speech_da.models import PartiallyPooled

NAMES = ["a", "b", "c"]


def simulate(weights, rows, seed):
    """Each domain's inputs and labels, drawn from its own logistic regression."""
    random, data = np.random.default_rng(seed), {}
    for name, own in weights.items():
        inputs = random.normal(size=(rows, len(own)))
        data[name] = inputs, (random.random(rows) < 1 / (1 + np.exp(-inputs @ own))).astype(float)
    return data


def likelihoods(data):
    def one(inputs, labels):
        inputs, labels = torch.tensor(inputs).float(), torch.tensor(labels)
        return Likelihood(
            lambda weights: F.binary_cross_entropy_with_logits((inputs @ weights).double(), labels, reduction="sum"),
            0.2 * inputs.square().sum(dim=0),
        )

    return {name: one(*rows) for name, rows in data.items()}


def fitted(data, variances, method="hierarchical", crossed=False, centre=None, **settings):
    centre = torch.zeros(6) if centre is None else centre
    weights = PartiallyPooled(centre, Hierarchy.of(data, method, crossed), variances, **settings)
    fit_weights(weights, likelihoods(data), 500)
    return lambda name: weights([name])[0].detach().numpy()


def sklearn_weights(inputs, labels, cost, **settings):
    return (
        LogisticRegression(C=cost, fit_intercept=False, tol=1e-9, max_iter=9999, **settings)
        .fit(inputs, labels)
        .coef_[0]
    )


def joined(data):
    return [np.concatenate(parts) for parts in zip(*data.values(), strict=True)]


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    return simulate({name: np.array([1.5, -1, 0.5, 0, 0, 0]) + random.normal(0, 0.6, 6) for name in NAMES}, 60, seed=1)


def test_one_domain_is_scikit_learns_logistic_regression(data):
    one = {"a": data["a"]}
    expected = sklearn_weights(*data["a"], cost=0.7)
    np.testing.assert_allclose(fitted(one, [0.7], "separate")("a"), expected, atol=2e-3)
    np.testing.assert_allclose(fitted(one, [0.5, 0.2])("a"), expected, atol=2e-3)


def test_a_laplace_prior_is_the_lasso(data):
    variance = 0.1
    expected = sklearn_weights(*data["a"], cost=(variance / 2) ** 0.5, l1_ratio=1, solver="liblinear")
    assert (expected == 0).any() and expected.any()
    np.testing.assert_allclose(
        fitted({"a": data["a"]}, [variance], "separate", prior="laplace")("a"), expected, atol=3e-3
    )


def test_the_limits_are_separate_and_pooled(data):
    for name in NAMES:
        alone, together = sklearn_weights(*data[name], cost=1), sklearn_weights(*joined(data), cost=1)
        assert abs(alone - together).max() > 0.1
        for variances, method, expected in (([1e-8, 1], "separate", alone), ([1, 1e-8], "pooled", together)):
            np.testing.assert_allclose(fitted(data, variances)(name), expected, atol=2e-3)
            np.testing.assert_allclose(fitted(data, [1], method)(name), expected, atol=2e-3)


def augmented_weights(data, blocks, scales):
    """Daumé's copies of the features: a domain has one in each of its `blocks`."""
    rows = [np.hstack([x * (n in blocks[name]) * s for n, s in enumerate(scales)]) for name, (x, _) in data.items()]
    weights = sklearn_weights(np.vstack(rows), joined(data)[1], cost=1).reshape(len(scales), -1)
    return lambda own: sum(weights[n] * scales[n] for n in own)


def test_tied_variances_are_feature_augmentation(data):
    blocks = {"a": [0, 1], "b": [0, 2], "c": [0, 3]}
    expected = augmented_weights(data, blocks, [0.4**0.5] * 4)
    assert prior_of(NAMES, "augmented", False, [0.7, 0.1])[1] == pytest.approx([0.4, 0.4])
    assert prior_of(["a/x", "b/y"], "pooled", False, [0.7, 0.1])[1] == pytest.approx([0.9])
    found = fitted(data, [0.4, 0.4])
    for name in NAMES:
        np.testing.assert_allclose(found(name), expected(blocks[name]), atol=2e-3)
    np.testing.assert_allclose(found("unseen"), expected([0]), atol=2e-3)


def test_a_new_source_gets_its_genres_weights(data):
    nested = dict(zip(["news/bbc", "news/cnn", "chat/irc"], data.values(), strict=True))
    blocks = {"news/bbc": [0, 1, 3], "news/cnn": [0, 1, 4], "chat/irc": [0, 2, 5]}
    expected = augmented_weights(nested, blocks, np.sqrt([1, 0.5, 0.5, 0.2, 0.2, 0.2]))
    found = fitted(nested, [1, 0.5, 0.2])
    for name, own in {**blocks, "News / BBC": [0, 1, 3], "news/abc": [0, 1], "news": [0, 1], "law/bbc": [0]}.items():
        np.testing.assert_allclose(found(name), expected(own), atol=3e-3)


def test_a_new_pair_of_crossed_factors_gets_both_parents(data):
    crossed = dict(zip(["news/sport", "news/art", "chat/sport"], data.values(), strict=True))
    blocks = {"news/sport": [0, 1, 3, 5], "news/art": [0, 1, 4, 6], "chat/sport": [0, 2, 3, 7]}
    expected = augmented_weights(crossed, blocks, np.sqrt([1, 0.5, 0.5, 0.3, 0.3, 0.1, 0.1, 0.1]))
    found = fitted(crossed, [1, 0.5, 0.3, 0.1], crossed=True)
    for name, own in {**blocks, "chat/art": [0, 2, 4]}.items():
        np.testing.assert_allclose(found(name), expected(own), atol=3e-3)


def test_a_missing_factor_is_no_group():
    hierarchy = Hierarchy.of(["news/sport", "chat", "mail"], crossed=True)
    assert sum(hierarchy.membership("law")) == sum(hierarchy.membership("")) == 1


def test_each_feature_may_have_its_own_variance(data):
    factors = np.array([0, 0, 0.3, 1, 4, 4])
    expected = augmented_weights(data, {"a": [0, 1], "b": [0, 2], "c": [0, 3]}, [np.ones(6), *[factors**0.5] * 3])
    found = fitted(data, [1, 1], feature_variances=torch.tensor(factors))
    np.testing.assert_allclose(found("b"), expected([0, 2]), atol=3e-3)
    np.testing.assert_array_equal(found("a")[:2], found("b")[:2])


def test_a_tight_prior_keeps_the_weights_at_its_centre(data):
    np.testing.assert_allclose(fitted(data, [1e-8, 1e-8], centre=torch.arange(6.0))("a"), np.arange(6), atol=1e-3)


@pytest.mark.parametrize(("prior", "law"), [("gaussian", stats.norm), ("laplace", stats.laplace)])
def test_the_penalty_is_the_priors_negative_log_density(prior, law):
    weights = PartiallyPooled(torch.zeros(2, 3), Hierarchy.of(NAMES), [2.0, 0.5], prior)
    weights.units.data.normal_(generator=torch.Generator().manual_seed(0))
    scales = (np.sqrt([2, 0.5, 0.5, 0.5]) / law.std())[:, None, None]
    densities = law.logpdf(weights.offsets().detach(), scale=scales) - law.logpdf(0, scale=scales)
    assert weights.penalty().item() == pytest.approx(-densities.sum(), rel=1e-5)


def simulated_hierarchy(shared, own):
    random = np.random.default_rng(2)
    mean = random.normal(0, shared**0.5, 80)
    truth = {f"d{number}": mean + random.normal(0, own**0.5, 80) for number in range(8)}
    return likelihoods(simulate(truth, 250, seed=3)), likelihoods(simulate(truth, 1000, seed=4))


def learned(train, dev, start=(1.0, 1.0), prior="gaussian", rounds=14):
    weights = PartiallyPooled(torch.zeros(80), Hierarchy.of(train), start, prior)
    return learn_variances(weights, train, dev, rounds=rounds, iterations=20)


@pytest.mark.parametrize("variances", [(0.2, 0.02), (0.03, 0.15)])
def test_known_variances_are_recovered(variances):
    found = learned(*simulated_hierarchy(*variances)).variances
    np.testing.assert_allclose(np.log(found), np.log(variances), atol=np.log(2))


def test_a_laplace_priors_variances_do_as_well_as_a_grids_best():
    train, dev = simulated_hierarchy(0.2, 0.02)
    grid = [learned(train, dev, point, "laplace", rounds=1).loss for point in product([0.05, 0.2], [0.01, 0.04, 0.16])]
    assert learned(train, dev, prior="laplace").loss < min(grid) + 0.1 * (max(grid) - min(grid))


def test_only_the_variance_that_is_not_there_shrinks_and_not_to_zero():
    shared, own = learned(*simulated_hierarchy(0.2, 0)).variances
    assert 0.1 < shared < 0.4 and 0 < own < 0.005


def test_the_covariance_finds_which_domains_are_alike():
    first, second = np.random.default_rng(0).normal(0, 0.4, (2, 60))
    truth = {"a": first, "b": first, "c": second, "d": second}
    train, dev = likelihoods(simulate(truth, 80, seed=1)), likelihoods(simulate(truth, 600, seed=2))
    plain, correlated = (PartiallyPooled(torch.zeros(60), Hierarchy.of(truth), [0.05, 0.1]) for _ in range(2))
    losses = [learn_variances(w, train, dev, rounds=12, covariance=w is correlated).loss for w in (plain, correlated)]
    mixture = correlated.memberships(truth) @ correlated.root
    alike = torch.cosine_similarity(mixture[:, None], mixture[None], dim=2)
    assert min(alike[0, 1], alike[2, 3]) > 0.8 and alike[:2, 2:].abs().max() < 0.4
    assert losses[1] < 0.98 * losses[0]
