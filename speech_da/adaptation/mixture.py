"""How much of each kind of audio goes into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from speech_da.adaptation.segment import Clips
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.data.module import ClipDataModule, Supply
from speech_da.manifest import Utterance, seconds
from speech_da.training.build import feeding
from speech_da.training.fit import ENDLESS


@dataclass(frozen=True)
class Mixture:
    """`supplies` are named target, labelled and source. The first gives every device a clip in every batch."""

    supplies: dict[str, Supply]

    @classmethod
    def of(cls, chosen: Clips, recipe: Recipe, devices: int) -> "Mixture":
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
        return cls(supplies)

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

    def data_module(self, recipe: Recipe, limits: Limits, narrow_source: bool, first_step: int = 0) -> ClipDataModule:
        """Its passes over the clips start at `first_step`."""
        data = _LaterClips(
            list(self.supplies.values()),
            {},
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
