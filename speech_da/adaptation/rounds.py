"""Self-training in rounds: the model labels clips, learns from the surer ones under masks, and labels again."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from pytorch_lightning import LightningDataModule

from speech_da.adaptation.label import Labelled
from speech_da.adaptation.mixture import Mixture
from speech_da.adaptation.plan import Plan
from speech_da.adaptation.segment import Clips
from speech_da.adaptation.settings import checkpoint_count
from speech_da.adaptation.start import limits_of, listening
from speech_da.adaptation.store import Label, Labeller, LabelStore, model_at
from speech_da.audio.identity import Speech, clip_id
from speech_da.batch import Batch
from speech_da.decoding.doubt import doubt_of
from speech_da.manifest import Utterance, seconds, take
from speech_da.models.build import Network
from speech_da.training.build import ctc_labeller
from speech_da.training.fit import ENDLESS
from speech_da.training.hardware import world_size

log = logging.getLogger(__name__)

Lessons = dict[str, tuple[str | None, str | None]]  # by target clip: its latest text, and who wrote that


class Rounds(LightningDataModule):
    """Each round is one of Lightning's epochs, whose loader is made when its model exists.

    A round follows from the step and the store alone. Without self-training there is one, of all the clips.
    `taught` grows as the rounds begin.
    """

    def __init__(self, plan: Plan, labelled: Labelled, network: Network, store: LabelStore) -> None:
        super().__init__()
        recipe, clips, self._search = plan.recipe, labelled.clips, labelled.search
        self._plan, self._clips, self._network, self._store = plan, clips, network, store
        self._mixture, self._limits = Mixture.of(clips, recipe, world_size(plan.hardware)), limits_of(network, recipe)
        self._self_trains = bool(recipe.objectives.self_training.weight and clips.target)
        self._length = math.ceil(recipe.trainer.max_steps / checkpoint_count(recipe)) if self._self_trains else ENDLESS
        self.domains = tuple(dict.fromkeys(name for supply in self._mixture.supplies.values() for name in supply.rows))
        self.taught = Lessons()

    def fingerprint(self) -> str | None:
        return self._plan.about.data_fingerprint

    def val_dataloader(self) -> list[object]:
        return []

    def train_dataloader(self) -> Iterable[Batch]:
        assert self.trainer
        plan, step = self._plan, self.trainer.global_step
        number, done = divmod(step, self._length)
        lesson = self._lesson(number, step) if self._self_trains else self._clips.target
        self.taught |= {clip_id(clip): (clip.text, clip.model_labelled) for clip in lesson}
        learned = plan.learned | Speech(trained_on(self._clips, self.taught))
        self.trainer.lightning_module.about.learned = learned.to_json()  # type: ignore[union-attr]
        seeded_anew = plan.recipe.model_copy(update={"seed": plan.recipe.seed + 1000 * number})
        mixture = self._mixture.with_target(lesson) if lesson else self._mixture
        data = mixture.data_module(seeded_anew, self._limits, plan.narrows_source, first_step=step - done)
        data.trainer = self.trainer
        return _Part(data.train_dataloader(), (self._length - done) * plan.recipe.trainer.accumulate)

    def _lesson(self, number: int, step: int) -> list[Utterance]:
        """The round's clips with their labels. A teacher's label outranks the model's own."""
        recipe = self._plan.recipe
        rounds = math.ceil(recipe.trainer.max_steps / self._length)
        heard = self._length * recipe.trainer.accumulate * self._mixture.seconds_a_batch("target")
        clips = clips_of_round(self._clips.target, number, heard)
        untaught = [clip for clip in clips if clip.text is None]
        # A run that is made longer enters a round midway, and labels it with the model that it then has.
        makers = map(model_at, range(number * self._length, step))
        maker = next((maker for maker in makers if self._store.has_all(maker, untaught)), model_at(step))
        labels = self._store.labels(maker, untaught, self._labeller)
        first, last = recipe.adapt.admit_first, recipe.adapt.admit_last
        own = [
            row
            for clip, text in surest(untaught, labels, first + (last - first) * number / max(1, rounds - 1))
            if not self._limits.why_untrainable(row := replace(clip, text=text, model_labelled=maker))
        ]
        if not (lesson := [clip for clip in clips if clip.text is not None] + own):
            log.warning("In round %d the model has no label that it trusts. Give it a --teacher.", number + 1)
            return clips
        log.info("Round %d of %d learns from %d of %d clips.", number + 1, rounds, len(lesson), len(clips))
        return lesson

    def _labeller(self) -> Labeller:
        plan, head = self._plan, self._network.head
        decode = ctc_labeller(plan.recipe, head, self._search).texts

        def label(clips: Sequence[Utterance]) -> list[Label]:
            labels: dict[int, Label] = {}
            with listening(self._network, plan.hardware) as model:
                for rows, _, encoded in model.encode(clips):
                    assert encoded.log_probs is not None
                    outputs = zip(rows, decode(encoded), encoded.log_probs, encoded.lengths.tolist(), strict=True)
                    for row, text, log_probs, frames in outputs:
                        labels[row] = Label(text, round(doubt_of(log_probs[:frames], head.vocabulary.blank), 4))
            return [labels[row] for row in range(len(clips))]

        return label


def trained_on(clips: Clips, lessons: Lessons) -> list[Utterance]:
    """Every clip that a model with those lessons was given, with its latest text."""
    taught = ((clip, lessons[name]) for clip in clips.target if (name := clip_id(clip)) in lessons)
    return [*clips.labelled, *clips.source, *(replace(u, text=text, model_labelled=by) for u, (text, by) in taught)]


def clips_of_round(clips: Sequence[Utterance], number: int, wanted_seconds: float) -> list[Utterance]:
    """Each round goes on where the last one ended, so none is heard twice until all have been heard."""
    skipped = len(take(clips, done)) if (done := number * wanted_seconds % seconds(clips)) else 0
    return take([*clips[skipped:], *clips[:skipped]], wanted_seconds)


def surest(clips: Sequence[Utterance], labels: Sequence[Label], share: float) -> list[tuple[Utterance, str]]:
    """Up to `share` of the clips, with their texts: those with a label and the least doubt."""
    trusted = [(label.doubt or 0, clip, label.text) for clip, label in zip(clips, labels, strict=True) if label.text]
    return [(clip, text) for _, clip, text in sorted(trusted, key=lambda row: row[0])[: math.ceil(share * len(clips))]]


class _Part:
    """A loader's first batches. Given their true count, Lightning would count those before a resume against it."""

    def __init__(self, loader: Iterable[Batch], batches: int) -> None:
        self._loader, self._batches = loader, batches

    def __len__(self) -> int:
        return ENDLESS

    def __iter__(self) -> Iterator[Batch]:
        return islice(self._loader, self._batches)
