"""Moves a trained model part of the way back to the starting one (Wortsman et al. 2022).

Most of the gain on the target survives that, and most of the loss on other speech does not.
"""

import copy
from collections.abc import Mapping
from pathlib import Path

from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from speech_da import checkpoint
from speech_da.models.build import Network


class Blend:
    """Keeps `share` of the change from `start`, whose learning weights it copies."""

    def __init__(self, start: Network, share: float) -> None:
        self.share = share
        weights = _learning(nn.ModuleDict({"encoder": start.encoder, "head": start.head})) if share != 1 else {}
        self._start = {name: w.to("cpu", copy=True) for name, w in weights.items() if not _is_unused(name, weights)}

    def of(self, trained: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Only the weights that blending moves, on the CPU."""
        return {name: start.lerp(trained[name].cpu(), self.share) for name, start in self._start.items()}

    def apply_to(self, path: Path) -> None:
        """Rewrites a checkpoint, unless that has been done."""
        stored = checkpoint.read_checkpoint(path)
        if self.share == 1 or not stored["global_step"] or checkpoint.about_in(stored).blend:
            return
        stored = copy.deepcopy(stored)  # Windows refuses to replace a file that is still mapped
        stored["state_dict"] |= self.of(stored["state_dict"])
        about = checkpoint.about_in(stored)
        about.blend = self.share
        moved = f"Its weights were moved {1 - self.share:.0%} of the way back to the starting model's."
        about.selection = f"{about.selection} {moved}"
        checkpoint.write_checkpoint(path, {**stored, checkpoint.KEY: about.data})


class BlendedValidation(Callback):
    """Validation hears the blended weights, since those are what ships."""

    def __init__(self, blend: Blend) -> None:
        self._blend = blend
        self._trained: dict[str, Tensor] = {}

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        weights = _learning(pl_module)
        blended = self._blend.of(weights)
        self._trained = {name: weights[name].to("cpu", copy=True) for name in blended}
        for name, values in blended.items():
            weights[name].copy_(values)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        weights = _learning(pl_module)
        for name, trained in self._trained.items():
            weights[name].copy_(trained)
        self._trained = {}


def _learning(model: nn.Module) -> dict[str, Tensor]:
    """A shared weight is there under each of its names, as in a checkpoint."""
    return {name: w.detach() for name, w in model.named_parameters(remove_duplicate=False) if w.requires_grad}


def _is_unused(name: str, weights: Mapping[str, Tensor]) -> bool:
    """A new adapter's second matrix is zero, so to blend that alone scales the adapter's output by the share."""
    return "adapter.down." in name and not weights[name.replace("adapter.down.", "adapter.up.")].any()
