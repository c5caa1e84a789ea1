"""Remembers the best weights under several selection rules at once."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from speech_da import checkpoint
from speech_da.files import write_atomically
from speech_da.training.module import AdaptationModule
from speech_da.training.selection import Rule


class Kept(NamedTuple):
    score: float
    step: int
    selection: str
    weights: dict[str, Tensor]  # the encoder's and the head's

    def write(self, path: Path, module: AdaptationModule) -> None:
        """As a checkpoint that `speech_da.load` opens."""
        stored: dict[str, Any] = {"state_dict": self.weights, "global_step": self.step}
        module.on_save_checkpoint(stored)
        stored[checkpoint.KEY]["selection"] = self.selection
        with write_atomically(path) as file:
            torch.save(stored, file)


class Keeper(Callback):
    """`kept` holds each rule's choice so far, by the rule's position."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self.kept: dict[int, Kept] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"kept": {number: tuple(kept) for number, kept in self.kept.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.kept = {number: Kept(*kept) for number, kept in state["kept"].items()}

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.consider(cast(AdaptationModule, module), trainer.global_step)

    def consider(self, module: AdaptationModule, step: int) -> None:
        weights: dict[str, Tensor] = {}
        for number, rule in enumerate(self._rules):
            score = rule.score(module) if rule.scored else -step
            if number not in self.kept or score < self.kept[number].score:
                weights = weights or {
                    name: value.to("cpu", copy=True)
                    for name, value in module.state_dict().items()
                    if not name.startswith("objectives.")
                }
                self.kept[number] = Kept(score, step, rule.describe(step), weights)
