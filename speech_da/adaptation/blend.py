"""Moves the kept model part of the way back to the starting one (Wortsman et al. 2022).

Most of the gain on the target survives that, and most of the loss on other speech does not.
"""

import copy
import os
from pathlib import Path

from torch import nn

from speech_da import checkpoint
from speech_da.models.build import load_network


def blend_with_start(path: Path, start: str | os.PathLike[str], share: float) -> None:
    """Rewrites a checkpoint so that it keeps `share` of its change, unless that has been done."""
    stored = checkpoint.read_checkpoint(path)
    if share == 1 or not stored["global_step"] or checkpoint.about_in(stored).blend:
        return
    stored = copy.deepcopy(stored)  # Windows refuses to replace a file that is still mapped
    about, weights = checkpoint.about_in(stored), stored["state_dict"]
    network = load_network(start, trainable=True)
    before = nn.ModuleDict({"encoder": network.encoder, "head": network.head}).state_dict()
    for name, weight in weights.items():
        if name in before and weight.is_floating_point():
            if not before[name].equal(weight.to(before[name].dtype)):  # a frozen one stays as it was stored
                weights[name] = before[name].lerp(weight, share)
        elif name.endswith(("adapter.up.weight", "adapter.up.units")):  # a new adapter starts at zero
            weights[name] = share * weight
    about.blend = share
    about.selection = (
        f"{about.selection} Its weights were then moved {1 - share:.0%} of the way back to the starting model's."
    )
    checkpoint.write_checkpoint(path, {**stored, checkpoint.KEY: about.data})
