"""How unsure a model is of a whole clip."""

from torch import Tensor


def doubt_of(log_probs: Tensor, blank: int) -> float:
    """From `[T, classes]`: minus the log probability of the best path, for each symbol that it writes."""
    best, path = log_probs.max(dim=1)
    return float(-best.sum()) / max(1, int((path.unique_consecutive() != blank).sum()))
