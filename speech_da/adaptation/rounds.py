"""Self-training in rounds: the model labels clips, learns from the surer ones under masks, and labels again."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from pytorch_lightning import LightningDataModule

from speech_da.adaptation.labels import Label, Labeller, LabelStore, model_at
from speech_da.adaptation.plan import Plan
from speech_da.adaptation.segments import portable
from speech_da.audio.identity import clip_id
from speech_da.batch import Batch
from speech_da.decoding.doubt import doubt_of
from speech_da.manifest import Utterance, read_manifest, seconds, take, write_manifest
from speech_da.models.build import Network
from speech_da.training.build import ctc_labeller
from speech_da.training.fit import ENDLESS
from speech_da.training.hardware import is_first_rank

log = logging.getLogger(__name__)

TRAINED_ON = "trained-on.jsonl"
IDLE_ROUNDS = 2  # in a row end the run, unless `selection.patience` is set: one alone is often chance


class Rounds(LightningDataModule):
    """Each round is one of Lightning's epochs, whose loader is made when its model exists.

    A round follows from the step and the store alone, so resuming needs no state.
    """

    def __init__(self, plan: Plan, network: Network, store: LabelStore) -> None:
        super().__init__()
        self._plan, self._network, self._store = plan, network, store
        self._whole = plan.mixture.data_module(plan.recipe, plan.limits, plan.narrow_source)
        self.domains, self.fingerprint = self._whole.domains, self._whole.fingerprint

    def val_dataloader(self) -> object:
        self._whole.trainer = self.trainer
        return self._whole.val_dataloader()

    def train_dataloader(self) -> Iterable[Batch]:
        assert self.trainer
        plan, settings, step = self._plan, self._plan.recipe.trainer, self.trainer.global_step
        length = round_steps(plan)
        number, done = divmod(step, length)
        mixture = plan.mixture.with_target(self._lesson(number, model_at(step - done)))
        seeded_anew = plan.recipe.model_copy(update={"seed": plan.recipe.seed + 1000 * number})
        data = mixture.data_module(seeded_anew, plan.limits, plan.narrow_source, first_step=step - done)
        data.trainer = self.trainer
        return _Part(data.train_dataloader(), (length - done) * settings.accumulate)

    def _lesson(self, number: int, maker: str) -> list[Utterance]:
        """The round's clips with their labels. A teacher's label outranks the model's own."""
        plan, rounds = self._plan, math.ceil(self._plan.recipe.trainer.max_steps / round_steps(self._plan))
        heard = round_steps(plan) * plan.recipe.trainer.accumulate * plan.mixture.seconds_a_batch("target")
        clips = clips_of_round(plan.chosen.target, number, heard)
        untaught = [clip for clip in clips if clip.text is None]
        labels = self._store.labels(maker, untaught, self._labeller)
        first, last = plan.recipe.adapt.admit_first, plan.recipe.adapt.admit_last
        own = [
            row
            for clip, text in surest(untaught, labels, first + (last - first) * number / max(1, rounds - 1))
            if not plan.limits.why_untrainable(row := replace(clip, text=text, model_labelled=maker))
        ]
        if not (lesson := [clip for clip in clips if clip.text is not None] + own):
            log.warning("In round %d the model has no label that it trusts. Give it a --teacher.", number + 1)
            return clips
        log.info("Round %d of %d learns from %d of %d clips.", number + 1, rounds, len(lesson), len(clips))
        note_trained_on(self._store, own)
        return lesson

    def _labeller(self) -> Labeller:
        plan, head = self._plan, self._network.head
        decode = ctc_labeller(plan.recipe, head, plan.label_search).texts

        def label(clips: Sequence[Utterance]) -> list[Label]:
            labels: dict[int, Label] = {}
            with plan.listening(self._network) as model:
                for rows, _, encoded in model.encode(clips):
                    assert encoded.log_probs is not None
                    outputs = zip(rows, decode(encoded), encoded.log_probs, encoded.lengths.tolist(), strict=True)
                    for row, text, log_probs, frames in outputs:
                        labels[row] = Label(text, round(doubt_of(log_probs[:frames], head.vocabulary.blank), 4))
            return [labels[row] for row in range(len(clips))]

        return label


def round_steps(plan: Plan) -> int:
    return math.ceil(plan.recipe.trainer.max_steps / (plan.recipe.adapt.rounds or 1))


def clips_of_round(clips: Sequence[Utterance], number: int, wanted_seconds: float) -> list[Utterance]:
    """Each round goes on where the last one ended, so none is heard twice until all have been heard."""
    skipped = len(take(clips, done)) if (done := number * wanted_seconds % seconds(clips)) else 0
    return take([*clips[skipped:], *clips[:skipped]], wanted_seconds)


def surest(clips: Sequence[Utterance], labels: Sequence[Label], share: float) -> list[tuple[Utterance, str]]:
    """Up to `share` of the clips, with their texts: those with a label and the least doubt."""
    trusted = [(label.doubt or 0, clip, label.text) for clip, label in zip(clips, labels, strict=True) if label.text]
    return [(clip, text) for _, clip, text in sorted(trusted, key=lambda row: row[0])[: math.ceil(share * len(clips))]]


def note_trained_on(store: LabelStore, rows: Sequence[Utterance]) -> None:
    """Keeps a manifest of each clip's latest lesson, for a person to read and a later run to replay."""
    if rows and is_first_rank():
        path = store.folder / TRAINED_ON
        earlier = read_manifest(path) if path.exists() else []
        write_manifest(path, {clip_id(row): portable(row) for row in [*earlier, *rows]}.values())


class _Part:
    """A loader's first batches. Given their true count, Lightning would count those before a resume against it."""

    def __init__(self, loader: Iterable[Batch], batches: int) -> None:
        self._loader, self._batches = loader, batches

    def __len__(self) -> int:
        return ENDLESS

    def __iter__(self) -> Iterator[Batch]:
        return islice(self._loader, self._batches)
