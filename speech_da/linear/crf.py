"""A linear-chain conditional random field (Lafferty et al. 2001): its normaliser and its best path.

`transitions` is `[C + 1, C + 1]`, from a tag to the next. Its last row starts a sentence and its last column ends one.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def log_partition(scores: Tensor, batch_sizes: list[int], transitions: Tensor) -> Tensor:
    """`[sentences]`, longest first. `scores` is `[tokens, C]` in time order, as the data of a `PackedSequence`."""
    first, *steps = scores.split(batch_sizes)
    highest = transitions[:-1, :-1].detach().amax(dim=0)
    moves, tiny = (transitions[:-1, :-1] - highest).exp(), torch.finfo(scores.dtype).tiny
    forward, ended = first + transitions[-1, :-1], []
    for step in steps:
        forward, finished = forward.split([len(step), len(forward) - len(step)])
        ended.append(finished)
        top = forward.detach().amax(dim=1, keepdim=True)
        forward = ((forward - top).exp() @ moves + tiny).log() + (top + highest) + step
    return (torch.cat([forward, *reversed(ended)]) + transitions[:-1, -1]).logsumexp(dim=1)


def viterbi(scores: NDArray[np.floating], transitions: NDArray[np.floating]) -> list[int]:
    """The best tags for one sentence's `[T, C]` scores."""
    best, came_from = scores[0] + transitions[-1, :-1], []
    for step in scores[1:]:
        candidates = best[:, None] + transitions[:-1, :-1]
        came_from.append(candidates.argmax(axis=0))
        best = candidates.max(axis=0) + step
    path = [int((best + transitions[:-1, -1]).argmax())]
    for previous in reversed(came_from):
        path.append(int(previous[path[-1]]))
    return path[::-1]
