"""How much of each kind of audio goes into a batch, and how long the run should take."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from speech_da.adaptation.inputs import Chosen
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.data.module import ClipDataModule, Supply
from speech_da.manifest import Utterance, seconds, take
from speech_da.training.build import feeding
from speech_da.training.fit import ENDLESS

HELD_OUT = "held-out"
# The cost of a second of audio in training, in units of transcribing it.
_STUDENT_COST, _TEACHER_COST, _ROUND_COST = 2.4, 0.6, 1.0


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

    def with_target(self, rows: Sequence[Utterance]) -> "Mixture":
        return replace(
            self, supplies=self.supplies | {"target": self.supplies["target"]._replace(rows={"target": rows})}
        )

    def seconds_a_batch(self, *names: str) -> float:
        """The mean over batches, from the named supplies."""
        return sum(
            _mean_seconds(rows) * supply.batch_size / supply.every
            for name, supply in self.supplies.items()
            if name in names
            for rows in supply.rows.values()
        )

    def costs(self, recipe: Recipe, teachers: int) -> tuple[float, float]:
        """The work of a batch and of a validation, as the seconds of audio that could be transcribed meanwhile.

        A teacher is taken to be as fast as the model, which has to hear the same clips.
        """
        labelling = (_ROUND_COST if recipe.adapt.rounds else _TEACHER_COST) * bool(
            recipe.objectives.self_training.weight
        )
        batch = _STUDENT_COST * self.seconds_a_batch(*self.supplies)
        batch += (1 + teachers if teachers else labelling) * self.seconds_a_batch("target")
        return batch, sum(seconds(rows) * (2 if name == HELD_OUT else 1) for name, rows in self.validation.items())

    def data_module(self, recipe: Recipe, limits: Limits, narrow_source: bool, first_step: int = 0) -> ClipDataModule:
        """Its passes over the clips start at `first_step`."""
        data = _LaterClips(
            list(self.supplies.values()),
            self.validation,
            limits,
            narrowband=["source"] if narrow_source else [],
            batches_per_epoch=ENDLESS,
            **feeding(recipe),
        )
        data.first_batch = first_step * recipe.trainer.accumulate
        return data


class _LaterClips(ClipDataModule):
    first_batch = 0

    def _position(self) -> int:
        return super()._position() - self.first_batch


def _mean_seconds(rows: Sequence[Utterance]) -> float:
    return seconds(rows) / len(rows)
