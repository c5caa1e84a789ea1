"""A domain discriminator behind gradient reversal (Ganin et al. 2016)."""

import math

from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded
from speech_da.objective import Loss, Objective


def reverse_gradient(values: Tensor, strength: float) -> Tensor:
    """The same values, through which gradients pass multiplied by `-strength`."""
    return values.detach() - strength * (values - values.detach())


class Adversarial(Objective):
    """Names each valid frame's domain, while the encoder learns to hide it. `weight` is mu.

    The mean gives each domain an equal say however many frames it has, so chance accuracy is 1 / `domains`.
    `hidden_size=0` is the paper's linear discriminator. `ramp` raises the reversed gradient from 0 to full
    strength over training; the discriminator itself always learns at full strength.

    Two options read the task head's posteriors, and send no gradient through them. With `classes`, the
    discriminator has an output for each class, mixed by the posteriors, so that domains are aligned class
    by class (after Long et al. 2018). With `ignore_class`, a frame counts by its probability of not being
    that class, such as CTC's blank.
    """

    def __init__(
        self,
        input_size: int,
        domains: int,
        weight: float = 1.0,
        hidden_size: int = 256,
        ramp: bool = True,
        layer: int | None = None,
        classes: int | None = None,
        ignore_class: int | None = None,
    ) -> None:
        super().__init__(weight)
        self.domains, self.ramp, self.layer = domains, ramp, layer
        self.classes, self.ignore_class = classes, ignore_class
        hidden = [nn.Linear(input_size, hidden_size), nn.ReLU()] if hidden_size else []
        self.discriminator = nn.Sequential(*hidden, nn.Linear(hidden_size or input_size, domains * (classes or 1)))

    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        valid = encoded.valid
        domains = batch.domains[:, None].expand_as(valid)[valid]  # [N]
        strength = math.tanh(5 * self.progress) if self.ramp else 1.0  # Ganin's 2 / (1 + exp(-10 p)) - 1
        logits = self.discriminator(reverse_gradient(encoded.layer(self.layer)[valid].float(), strength)).float()
        if self.classes:
            logits = (logits.view(-1, self.classes, self.domains) * _posteriors(encoded)[..., None]).sum(dim=1)
        weights = F.one_hot(domains, self.domains).float()  # [N, domains]
        if self.ignore_class is not None:
            weights = weights * (1 - _posteriors(encoded)[:, self.ignore_class, None])
        total = (F.cross_entropy(logits, domains, reduction="none")[:, None] * weights).sum(dim=0)
        correct = ((logits.argmax(dim=1) == domains)[:, None] * weights).sum(dim=0)
        count = weights.sum(dim=0)
        return Loss(total, count, {"adversarial_loss": (total, count), "discriminator_accuracy": (correct, count)})


def _posteriors(encoded: Encoded) -> Tensor:
    """`[N, classes]` on the valid frames."""
    if encoded.log_probs is None:
        raise ValueError("`classes` and `ignore_class` need Encoded.log_probs from a task head.")
    return encoded.log_probs.detach()[encoded.valid].exp()
