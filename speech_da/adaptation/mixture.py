"""How much of each kind of audio goes into a batch, and how long the run should take."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from speech_da.adaptation.inputs import Chosen
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.data.module import ClipDataModule, Supply
from speech_da.manifest import Utterance, seconds, take
from speech_da.training.build import feeding
from speech_da.training.fit import ENDLESS

HELD_OUT = "held-out"
# The cost of a second of audio in training, in units of transcribing it.
_STUDENT_COST, _TEACHER_COST = 2.4, 0.6


@dataclass(frozen=True)
class Mixture:
    """`supplies` are named target, labelled and source. The first gives every device a clip in every batch."""

    supplies: dict[str, Supply]
    validation: dict[str, list[Utterance]]

    @classmethod
    def of(cls, chosen: Chosen, recipe: Recipe, devices: int) -> "Mixture":
        settings, most = recipe.adapt, recipe.data.batch_size
        wanted = {
            "target": (chosen.target, 1.0, recipe.data.target_batch_size or most),
            "labelled": (chosen.labelled, settings.labelled_ratio if chosen.target else 1.0, most),
            "source": (chosen.source, settings.source_ratio, most),
        }
        clips = {
            name: min(limit, ratio * settings.batch_seconds / _mean_seconds(rows))
            for name, (rows, ratio, limit) in wanted.items()
            if rows
        }
        # Where devices outnumber the first supply's clips, all supplies grow, so that the mix stays alike.
        growth = max(1, devices / max(1, round(next(iter(clips.values())))))
        supplies: dict[str, Supply] = {}
        for name, count in clips.items():
            size, every = max(1, round(growth * count)), max(1, round(1 / growth / count))
            if name == "source" and recipe.objectives.adversarial.weight:
                every = 1  # shown one accent alone, the discriminator learns a constant, and the encoder flees it
            by_domain = {"source" if name == "source" else "target": wanted[name][0]}
            supplies[name] = Supply(by_domain, size, 0, every) if supplies else Supply(by_domain, max(size, devices))
        validation = defaultdict(list, {HELD_OUT: chosen.held_out} if chosen.held_out else {})
        shuffled = random.Random(recipe.seed).sample(chosen.dev, len(chosen.dev))
        for utterance in take(shuffled, 60 * settings.held_out_minutes):
            validation[utterance.accent or "dev"].append(utterance)
        return cls(supplies, dict(validation))

    def seconds_a_batch(self, *names: str) -> float:
        """The mean over batches, from the named supplies."""
        return sum(
            _mean_seconds(rows) * supply.batch_size / supply.every
            for name, supply in self.supplies.items()
            if name in names
            for rows in supply.rows.values()
        )

    def cost(self, recipe: Recipe, teacher_labels: bool) -> float:
        """The run's work, as the seconds of audio that could be transcribed in the same time."""
        trainer = recipe.trainer
        batch = _STUDENT_COST * self.seconds_a_batch(*self.supplies)
        if recipe.objectives.self_training.weight and not teacher_labels:
            batch += _TEACHER_COST * self.seconds_a_batch("target")
        validations = 1 + trainer.max_steps / trainer.validate_every_steps
        return batch * trainer.max_steps * trainer.accumulate + validations * sum(
            map(seconds, self.validation.values())
        )

    def data_module(self, recipe: Recipe, limits: Limits, narrow_source: bool) -> ClipDataModule:
        return ClipDataModule(
            list(self.supplies.values()),
            self.validation,
            limits,
            narrowband=["source"] if narrow_source else [],
            batches_per_epoch=ENDLESS,
            **feeding(recipe),
        )


def _mean_seconds(rows: Sequence[Utterance]) -> float:
    return seconds(rows) / len(rows)
