"""Single-utterance test-time adaptation (SUTA, Lin et al. 2022)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

STEPS = 10
MAX_SECONDS = 20  # of a longer clip, only this much is adapted on: the backward pass holds 100 MB a second
_LEARNING_RATE = 2e-5
_TEMPERATURE = 2.5
_ENTROPY_SHARE = 0.3


def suta_loss(log_probs: Tensor, blank: int) -> Tensor:
    """The entropy of non-blank frames, and the confusion between classes (Jin et al. 2020), of `[T, classes]`."""
    softened = (log_probs / _TEMPERATURE).log_softmax(dim=1)
    probs = softened.exp()
    entropies = -(probs * softened).sum(dim=1)
    spoken = log_probs.argmax(dim=1) != blank
    entropy = entropies[spoken].sum() / spoken.sum().clamp(min=1)  # a clip may be all blank
    certainty = 1 + (-entropies.detach()).exp()
    # The diagonal of the classes' correlation over its rows' sums, without the matrix, which word pieces make huge.
    kept = (certainty @ probs.square()) / (certainty @ probs).clamp(min=1e-30)
    return _ENTROPY_SHARE * entropy + (1 - _ENTROPY_SHARE) * (1 - kept).mean()


def suta_weights(encoder: nn.Module, input_layers: Sequence[nn.Module]) -> list[nn.Parameter]:
    norms = [module for module in encoder.modules() if isinstance(module, nn.LayerNorm)]
    return list(nn.ModuleList([*input_layers, *norms]).parameters())


@contextmanager
def adapted(weights: Sequence[nn.Parameter], log_probs: Callable[[], Tensor], blank: int) -> Iterator[None]:
    """Fit `weights` to one clip, whose `[T, classes]` output `log_probs` computes. They are reset on leaving."""
    saved = [weight.detach().clone() for weight in weights]
    try:
        optimizer = torch.optim.AdamW(weights, lr=_LEARNING_RATE, weight_decay=0)
        with torch.enable_grad():
            for _ in range(STEPS):
                suta_loss(log_probs(), blank).backward(inputs=weights)
                optimizer.step()
                optimizer.zero_grad()
        yield
    finally:
        with torch.no_grad():
            for weight, value in zip(weights, saved, strict=True):
                weight.copy_(value)
