import itertools
import math
from functools import partial

import pytest
import torch
from pytorch_lightning import Trainer
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

from speech_da.batch import Batch, Encoded
from speech_da.heads import CTCHead
from speech_da.objectives import Adversarial, Reconstruction
from speech_da.text import Vocabulary
from speech_da.training import AdaptationModule

LAMBDA, MU, RATE = 0.3, 0.7, 0.01


class FrameEncoder(nn.Module):
    """A user's own encoder, over plain vectors."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(5, 6)

    def forward(self, batch):
        return Encoded(self.linear(batch.inputs).tanh(), batch.lengths, batch.inputs)


def take_one_step(module, batch):
    trainer = Trainer(max_steps=1, accelerator="cpu", barebones=True)
    trainer.fit(module, DataLoader([batch], batch_size=None))


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian"])
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_one_step_is_equation_8(kernel, reduction):
    """min over encoder, decoder and predictor, max over discriminator, of L_y + lambda L_r - mu L_d."""
    torch.manual_seed(0)
    rows, labels, domains = [torch.randn(n, 5) for n in (7, 4, 9, 5)], [[3, 3, 4], [5], None, None], [0, 0, 1, 2]
    encoder, head = FrameEncoder(), CTCHead(6)
    reconstruction = Reconstruction(6, 5, LAMBDA, kernel)
    adversarial = Adversarial(6, 3, MU, hidden_size=0, ramp=False)

    label_loss = reconstruction_loss = domain_loss = 0
    for row, label, domain in zip(rows, labels, domains, strict=True):
        z = encoder.linear(row).tanh()
        if label:
            log_probs = head.output(z).log_softmax(1)
            label_loss += F.ctc_loss(log_probs, torch.tensor(label), [len(z)], [len(label)], reduction="sum")
        error = reconstruction.decoder(z) - row
        reconstruction_loss += error.square().sum() if kernel == "gaussian" else error.abs().sum()
        frames_of_domain = {0: 11, 1: 9, 2: 5}[domain]
        nats = -adversarial.discriminator(z).log_softmax(1)[:, domain].sum()
        domain_loss += nats if reduction == "sum" else nats / frames_of_domain / 3
    if reduction == "mean":
        label_loss, reconstruction_loss = label_loss / 4, reconstruction_loss / (25 * 5)
    objective = label_loss + LAMBDA * reconstruction_loss - MU * domain_loss
    descend = [*encoder.parameters(), *head.parameters(), *reconstruction.parameters()]
    ascend = list(adversarial.parameters())
    gradients = torch.autograd.grad(objective, descend + ascend)
    signs = [-1] * len(descend) + [1] * len(ascend)
    expected = [w.detach() + sign * RATE * g for w, sign, g in zip(descend + ascend, signs, gradients, strict=True)]

    objectives = {"reconstruction": reconstruction, "adversarial": adversarial}
    optimizer = partial(torch.optim.SGD, lr=RATE)
    module = AdaptationModule(encoder, head, objectives, optimizer=optimizer, reduction=reduction)
    take_one_step(module, Batch.from_rows(rows, labels, domains))
    torch.testing.assert_close([w.detach() for w in descend + ascend], expected, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("progress", [0.0, 0.1, 1.0])
def test_the_ramp_scales_the_encoders_gradient_and_not_the_discriminators(progress):
    torch.manual_seed(0)
    hidden = torch.randn(2, 1, 6, requires_grad=True)  # vectors, as sequences of length 1
    batch = Batch.from_rows(list(hidden), domains=[0, 1])
    adversarial = Adversarial(6, 2)
    adversarial.progress = progress
    weights = [hidden, adversarial.discriminator[0].weight]
    actual = torch.autograd.grad(adversarial(Encoded(hidden, batch.lengths), batch).total.sum(), weights)
    plain_loss = F.cross_entropy(adversarial.discriminator(hidden[:, 0]), batch.domains, reduction="sum")
    plain = torch.autograd.grad(plain_loss, weights)
    torch.testing.assert_close(actual, (-(2 / (1 + math.exp(-10 * progress)) - 1) * plain[0], plain[1]))


def test_conditioning_mixes_by_posterior_and_weighs_down_the_ignored_class():
    torch.manual_seed(0)
    hidden, scores = torch.randn(2, 3, 6), torch.randn(2, 3, 4, requires_grad=True)
    batch = Batch.from_rows([hidden[0], hidden[1, :2]], domains=[1, 0])
    adversarial = Adversarial(6, 2, classes=4, ignore_class=0)
    loss = adversarial(Encoded(hidden, batch.lengths, log_probs=scores.log_softmax(2)), batch)
    total, count = torch.zeros(2), torch.zeros(2)
    for row, frame, domain in [(0, 0, 1), (0, 1, 1), (0, 2, 1), (1, 0, 0), (1, 1, 0)]:
        posterior = scores[row, frame].softmax(0)
        logits = posterior @ adversarial.discriminator(hidden[row, frame]).view(4, 2)
        total[domain] -= (1 - posterior[0]) * logits.log_softmax(0)[domain]
        count[domain] += 1 - posterior[0]
    torch.testing.assert_close((loss.total, loss.count), (total, count))
    loss.total.sum().backward()
    assert scores.grad is None


def test_a_head_attaches_to_the_layer_it_is_given():
    lower, target = torch.randn(1, 2, 3), torch.randn(1, 2, 4)
    batch, reconstruction = Batch.from_rows([target[0]]), Reconstruction(3, 4, layer=0)
    loss = reconstruction(Encoded(torch.randn(1, 2, 9), batch.lengths, target, [lower]), batch)
    torch.testing.assert_close(loss.total, (reconstruction.decoder(lower) - target).square().sum())


@pytest.mark.parametrize("labels", [[], [1], [1, 1], [2, 1, 2], [1, 1, 1]])
def test_ctc_loss_sums_over_every_alignment(labels):
    torch.manual_seed(0)
    log_probs = torch.randn(1, 4, 3).log_softmax(2)
    probability = sum(
        log_probs[0, range(4), path].sum().exp().item()
        for path in itertools.product(range(3), repeat=4)
        if [symbol for symbol, _ in itertools.groupby(path) if symbol] == labels
    )
    batch = Batch.from_rows([torch.zeros(4)], [labels])
    encoded = Encoded(log_probs, batch.lengths, log_probs=log_probs)
    (score,) = CTCHead(3, Vocabulary(("", "a", "b"))).score(encoded, batch)
    assert score.ctc_loss == (pytest.approx(-math.log(probability), rel=1e-5) if probability else None)


def test_greedy_decoding_merges_repeats_and_stops_at_the_length():
    log_probs = F.one_hot(torch.tensor([[3, 3, 0, 3, 2, 2, 4, 5]]), 29).float()
    assert CTCHead(29).transcripts(Encoded(log_probs, torch.tensor([7]), log_probs=log_probs)) == ["aa b"]
