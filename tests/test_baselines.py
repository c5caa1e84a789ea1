"""mSDA, Ladder and the vector heads against their definitions."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from speech_da.batch import Batch, Encoded
from speech_da.examples.heads import ClassifierHead, ClassLabeller, RegressionHead
from speech_da.examples.ladder import Ladder, LadderEncoder
from speech_da.examples.msda import MSDA
from speech_da.examples.msda_fit import self_trained_ridge


def vectors(rows, targets=None):
    return Batch.from_rows(list(torch.as_tensor(rows, dtype=torch.float32)[:, None]), targets)


def encoded_by(head, hidden):
    encoded = Encoded(hidden[:, None], torch.ones(len(hidden), dtype=torch.long))
    encoded.log_probs = head.log_probs(encoded)
    return encoded


@pytest.mark.parametrize("noise", [0.2, 0.5])
def test_msda_is_least_squares_over_every_possible_corruption(noise):
    inputs = np.random.default_rng(0).normal(size=(30, 4))
    masks = np.array(list(product([0, 1], repeat=4)))
    roots = np.sqrt(np.where(masks, 1 - noise, noise).prod(axis=1))  # of each mask's probability
    expected = [inputs]
    for _ in range(2):
        x = expected[-1]
        corrupted = np.vstack([root * np.c_[x * mask, np.ones(30)] for mask, root in zip(masks, roots, strict=True)])
        weights = np.linalg.lstsq(corrupted, np.vstack([root * x for root in roots]))[0]
        expected.append(np.tanh(np.c_[x, np.ones(30)] @ weights))
    model = MSDA(4, layers=2)
    model.fit(torch.tensor(inputs).float(), noise)
    np.testing.assert_allclose(model(vectors(inputs)).hidden[:, 0], np.hstack(expected), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_self_trained_ridge_equals_refitting_without_each_row(classes):
    inputs = np.random.default_rng(classes).normal(size=(24, 30))
    targets, labelled = np.arange(24) % classes, np.arange(24) < 13
    scale = (inputs**2).sum(axis=1).mean()
    rows, ridge = np.c_[inputs, np.full(24, scale**0.5)], Ridge(alpha=0.5 * scale, fit_intercept=False)
    shares = np.bincount(targets[labelled]) / 13
    wanted = (np.eye(classes)[targets] - shares) * labelled[:, None]
    for _ in range(3):
        without = [np.arange(24) != row for row in range(13, 24)]
        scores = np.vstack([ridge.fit(rows[rest], wanted[rest]).predict(rows[~rest]) for rest in without])
        scores -= scores.mean(axis=0)
        soft = softmax(2 * scores / scores.std(ddof=1), axis=1)
        for _ in range(200):
            soft *= shares / soft.mean(axis=0)
            soft /= soft.sum(axis=1, keepdims=True)
        wanted[13:] = soft - shares
    hidden_labels = np.where(labelled, targets, -1)
    weights, biases = self_trained_ridge(*map(torch.tensor, (inputs, hidden_labels, labelled)), penalty=0.5, rounds=3)
    expected = ridge.fit(rows, wanted).predict(rows) + shares
    np.testing.assert_allclose(inputs @ weights.numpy().T + biases.numpy(), expected, atol=1e-3)


def test_ladder_follows_algorithm_2_of_rasmus_et_al():
    torch.manual_seed(0)
    encoder, costs = LadderEncoder(5, [4], 3, noise=0.3), [2.0, 0.5, 0.5]
    decoder = Ladder(encoder.widths, costs[:2])
    for weight in [*encoder.parameters(), *decoder.parameters()]:
        torch.nn.init.normal_(weight).requires_grad_(False)
    x = np.random.default_rng(0).normal(size=(12, 5))
    batch = vectors(x)
    batch.seeds = range(12)
    generators = [np.random.default_rng(seed) for seed in batch.seeds]
    noise = [0.3 * np.stack([g.standard_normal(width, np.float32) for g in generators]) for width in (5, 4, 3)]

    def norm(values, like):
        return (values - like.mean(axis=0)) / np.sqrt(like.var(axis=0) + 1e-5)

    w, v = ([linear.weight.numpy().T for linear in part.linears] for part in (encoder, decoder))
    beta = [shift.numpy() for shift in encoder.shifts]
    noisy, clean, pre = [x + noise[0]], [x], [None]
    h_noisy, h = noisy[0], x
    for layer in (0, 1):
        noisy.append(norm(h_noisy @ w[layer], h_noisy @ w[layer]) + noise[layer + 1])
        pre.append(h @ w[layer])
        clean.append(norm(pre[-1], pre[-1]))
        h_noisy, h = (np.maximum(z + beta[layer], 0) for z in (noisy[-1], clean[-1]))
    logits = encoder.scale.numpy() * (noisy[2] + beta[1])
    cost, z_hat = 0, None
    for level in (2, 1, 0):
        u = softmax(logits, axis=1) if level == 2 else z_hat @ v[level]
        u, a = norm(u, u), decoder.combinators[level].weights.numpy().reshape(10, -1)
        mu = a[0] * expit(a[1] * u + a[2]) + a[3] * u + a[4]
        z_hat = (noisy[level] - mu) * (a[5] * expit(a[6] * u + a[7]) + a[8] * u + a[9]) + mu
        cost += costs[level] * np.mean((clean[level] - (norm(z_hat, pre[level]) if level else z_hat)) ** 2)

    encoded = encoder(batch)
    loss = decoder(encoded, batch)
    np.testing.assert_allclose(encoded.hidden[:, 0], logits, atol=1e-4)
    assert float(loss.total / loss.count) == pytest.approx(cost, rel=1e-4)
    encoder.eval()  # without noise, and without the batch's statistics
    torch.testing.assert_close(encoder(vectors(x[:1])).hidden, encoder(batch).hidden[:1])


@pytest.mark.parametrize("classes", [2, 3])
def test_the_classifier_is_logistic_or_softmax_regression_on_the_labelled_rows(classes):
    torch.manual_seed(0)
    head, hidden, labels = ClassifierHead(4, classes).requires_grad_(False), torch.randn(7, 4), np.arange(6) % classes
    batch, encoded = vectors(hidden, [*([label] for label in labels), None]), encoded_by(head, hidden)
    logits = head.output(hidden[:6]).double().numpy()
    probabilities = np.c_[expit(-logits), expit(logits)] if classes == 2 else softmax(logits, axis=1)
    loss = head(encoded, batch)
    assert float(loss.total / loss.count) == pytest.approx(log_loss(labels, probabilities), rel=1e-5)
    accuracy = np.mean(probabilities.argmax(axis=1) == labels)
    assert head.metrics(head.score(encoded, batch)) == {"accuracy": pytest.approx(accuracy)}


def test_regression_learns_in_standard_units_and_scores_in_the_users():
    head, hidden = RegressionHead(1, mean=100.0, spread=10.0).requires_grad_(False), torch.tensor([[1.0], [-1], [5]])
    head.output.weight.fill_(1), head.output.bias.zero_()
    batch, encoded = vectors(hidden, [[113], [86], None]), encoded_by(head, hidden)
    assert float(head(encoded, batch).total) == pytest.approx(0.3**2 + 0.4**2)
    assert head.metrics(head.score(encoded, batch)) == {"rmse": pytest.approx(12.5**0.5)}


def test_pseudo_labels_undo_a_bias_towards_one_class():
    encoded = encoded_by(ClassifierHead(None, 2), 5 + torch.tensor([[-3.0], [-2], [0], [2], [3]]))
    assert ClassLabeller([0.5, 0.5], min_confidence=0.6)(encoded, [1] * 5) == [[0], [0], None, [1], [1]]
