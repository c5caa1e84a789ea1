"""Self-training for a linear classifier, in which no row votes on its own label."""

import torch
from torch import Tensor
from torch.nn import functional as F

from speech_da.examples.class_labels import balanced

_SHARPNESS = 2.0  # logits for a standard deviation of the scores


def self_trained_ridge(
    inputs: Tensor, targets: Tensor, labelled: Tensor, penalty: float, rounds: int
) -> tuple[Tensor, Tensor]:
    """From `[N, D]` and class ids `[N]`, read where `labelled`, to weights `[classes, D]` and biases `[classes]`.

    A model with more features than rows can learn any labels by heart, so its answers on its own training rows only
    repeat its mistakes. Each round therefore relabels an unlabelled row by the fit that leaves that row out, which
    ridge regression gives in closed form. `penalty` is in units of the rows' mean squared norm.
    """
    gram = inputs @ inputs.T
    scale = float(gram.diagonal().mean()) or 1.0
    gram += scale  # a constant feature, for the bias
    gram.diagonal().add_(penalty * scale)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))

    known = F.one_hot(targets[labelled]).to(inputs.dtype)
    shares = known.mean(dim=0)
    wanted = inputs.new_zeros(len(inputs), len(shares))
    wanted[labelled] = known - shares
    for _ in range(0 if labelled.all() else rounds):
        left_out = (wanted - inverse @ wanted / inverse.diagonal()[:, None])[~labelled]
        left_out -= left_out.mean(dim=0)
        logits = _SHARPNESS * left_out / left_out.std().clamp(min=1e-12)
        wanted[~labelled] = balanced(logits.log_softmax(dim=1), shares).exp() - shares
    duals = inverse @ wanted
    return duals.T @ inputs, scale * duals.sum(dim=0) + shares
