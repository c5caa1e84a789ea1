"""Stores a large model's frozen weights once in a run, and no wider than they came."""

import hashlib
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from speech_da import checkpoint
from speech_da.about import About

_SAMPLED_VALUES = 64  # of each weight, for its digest


def frozen_names(module: nn.Module, about: About) -> set[str]:
    """Those of a pretrained model that is mostly frozen, under a teacher's names too. Otherwise none."""
    weights = list(nn.ModuleList(map(module.get_submodule, ("encoder", "head"))).parameters())
    frozen = {weight for weight in weights if not weight.requires_grad}
    if not about.pretrained or 2 * sum(map(Tensor.numel, frozen)) < sum(map(Tensor.numel, weights)):
        return set()
    return {name for name, weight in module.named_parameters(remove_duplicate=False) if weight in frozen}


def compacted(stored: dict[str, Any], frozen: AbstractSet[str], path: Path) -> dict[str, Any]:
    """`best.ckpt` is always whole, and `last.ckpt` leaves the frozen weights to it. Resuming takes the start's."""
    weights, about = dict(stored["state_dict"]), checkpoint.about_in(stored)
    own = sorted(name for name in frozen if not name.startswith("objectives."))
    samples = torch.cat([weights[name].flatten()[:_SAMPLED_VALUES].float().cpu() for name in own])
    about.frozen_digest = hashlib.sha256(samples.numpy().tobytes()).hexdigest()
    if path.name == checkpoint.LAST and (about.adapted_from or path.with_name(checkpoint.BEST).exists()):
        about.frozen_in, weights = checkpoint.BEST, {k: v for k, v in weights.items() if k not in frozen}
    narrowed: dict[int, Tensor] = {}  # by address, so that what was shared stays shared
    for name in frozen & weights.keys():
        if (address := weights[name].data_ptr()) not in narrowed:
            narrowed[address] = _narrowest(weights[name])
        weights[name] = narrowed[address]
    return {**stored, "state_dict": weights, checkpoint.KEY: about.data}


def _narrowest(weight: Tensor) -> Tensor:
    """In 16 bits, if that loses nothing. Vectors are too small to matter."""
    narrow = (weight.to(dtype) for dtype in (torch.bfloat16, torch.float16) if weight.dim() > 1)
    return next((values for values in narrow if values.to(weight.dtype).equal(weight)), weight)
