"""A conditional random field over dependency trees: its normaliser and its best tree.

Scores are `[N, N]`, by word and then by head. A word's score for itself is its score as the root. A tree has exactly
one root, and its arcs may cross.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from speech_da.linear.sentences import cycle_in

# An arc this many nats below its word's best counts as no lower: past that, the determinant is lost to rounding.
_LOWEST = -28.0


def log_partition(scores: Tensor) -> Tensor:
    """`[B, N, N]` to `[B]` in float64, by the matrix-tree theorem (Koo et al. 2007)."""
    scores = scores.double()
    best = scores.detach().amax(dim=2, keepdim=True)
    weights = (scores - best).clamp(min=_LOWEST).exp()
    laplacian = torch.diag_embed(weights.sum(dim=2)) - weights  # the roots' weights cancel
    rooted = torch.cat([weights.diagonal(dim1=1, dim2=2)[..., None], laplacian[..., 1:]], dim=2)
    return torch.linalg.slogdet(rooted).logabsdet + best.sum(dim=(1, 2))


def best_tree(scores: NDArray[np.floating]) -> list[int]:
    """Each word's head, counted from 1, with 0 for the root (Chu and Liu 1965, Edmonds 1967)."""
    words = len(scores)
    graph = np.full((words + 1, words + 1), -np.inf)
    graph[1:, 1:] = scores
    graph[1:, 0] = scores.diagonal()
    np.fill_diagonal(graph, -np.inf)
    if (heads := _arborescence(graph)[1:].tolist()).count(0) == 1:
        return heads
    graph[1:, 0] -= words * float(np.ptp(scores)) + 1  # more than a second root could gain
    return _arborescence(graph)[1:].tolist()


def _arborescence(graph: NDArray[np.floating]) -> NDArray[np.intp]:
    """Takes each node's best head. If those form a cycle, it becomes one node of a smaller graph."""
    heads = graph.argmax(axis=1)
    if not (cycle := np.array(cycle_in(heads.tolist()), dtype=int)).size:
        return heads
    rest = np.delete(np.arange(len(graph)), cycle)
    entering = graph[np.ix_(cycle, rest)] - graph[cycle, heads[cycle], None]
    leaving = graph[np.ix_(rest, cycle)]
    smaller = np.full((len(rest) + 1, len(rest) + 1), -np.inf)
    smaller[:-1, :-1], smaller[-1, :-1] = graph[np.ix_(rest, rest)], entering.max(axis=0)
    smaller[:-1, -1] = leaving.max(axis=1)
    found = _arborescence(smaller)
    heads[rest] = np.where(found[:-1] == len(rest), cycle[leaving.argmax(axis=1)], np.append(rest, 0)[found[:-1]])
    heads[cycle[entering[:, found[-1]].argmax()]] = rest[found[-1]]
    return heads
