"""Training on a prepared corpus of speech: a new recogniser, or adapters for its accents."""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from speech_da.audio.clips import check_audio
from speech_da.config import Recipe
from speech_da.config.domains import means_all, with_domains
from speech_da.data.module import SpeechDataModule
from speech_da.devices import DeviceName
from speech_da.errors import InputError
from speech_da.evaluation.results import Results, evaluate
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, accent_folders, find_accent, read_split
from speech_da.models.build import build_augment, load_network
from speech_da.models.learned import learned_by
from speech_da.models.lineage import continued
from speech_da.training import accents
from speech_da.training.build import assemble_module, build_data, build_module, feeding, seeded
from speech_da.training.distributed import gather_objects
from speech_da.training.fit import ENDLESS
from speech_da.training.module import AdaptationModule
from speech_da.training.task import NetworkTask

log = logging.getLogger(__name__)


def train(
    recipe: Recipe, corpus: str | os.PathLike[str], out: str | os.PathLike[str], **options: Any
) -> Results | None:
    """Train on speech into the folder `out`, with the `devices`, `resume`, `wandb` and `device` of `speech-da train`.

    Returns the selected checkpoint's results, or None on ranks after the first or with nothing to score.
    """
    if recipe.task != "speech":
        raise InputError(f"task is {recipe.task}, and this trains on speech. Call speech_da.linear.task.train.")
    return (AccentTask if recipe.pools else SpeechTask)(recipe, Path(corpus), one_run=True).train(Path(out), **options)


class SpeechTask(NetworkTask):
    def __init__(self, recipe: Recipe, corpus: Path, one_run: bool = False) -> None:
        self._corpus = corpus

        def spelled(names: Sequence[str], _: str) -> list[str]:
            folders = accent_folders(corpus) if means_all(names) else [find_accent(corpus, name) for name in names]
            return [folder.name for folder in folders]

        self.recipe = with_domains(recipe, spelled, one_run)

    def data(self, recipe: Recipe) -> SpeechDataModule:
        return build_data(recipe, self._corpus, ENDLESS)

    def module(self, recipe: Recipe, data: SpeechDataModule) -> AdaptationModule:
        return build_module(recipe, data)

    def held_out(self, domains: Sequence[str], split: str) -> dict[str, list[Utterance]]:
        by_accent = read_split(self._corpus, domains, split, transcribed_only=True)
        check_audio([utterance for rows in by_accent.values() for utterance in rows])
        return by_accent

    def load(self, model: str | Path, device: str) -> Recognizer:
        return Recognizer.load_ctc(model, device)

    def evaluate(self, model: Recognizer, rows: Mapping[str, list[Utterance]]) -> Results:
        # As the checkpoint was selected, and as the papers count: every word that was said.
        return evaluate(model, [row for utterances in rows.values() for row in utterances], normaliser="spoken")

    def digest(self, domain: str) -> str:
        manifests = sorted((self._corpus / domain).glob("*.jsonl"))
        return hashlib.sha256(b"\0".join(manifest.read_bytes() for manifest in manifests)).hexdigest()


class AccentTask(SpeechTask):
    """Trains adapters for the accents of `data.source` on the model `start`, which `start_recipe` may have to make."""

    def __init__(self, recipe: Recipe, corpus: Path, one_run: bool = False) -> None:
        if recipe.adapts:
            raise InputError(
                "Here pooling learns from transcripts alone. Use `adapt` to join it with other objectives."
            )
        super().__init__(recipe, corpus, one_run)
        self.start, self.start_recipe = recipe.pooling.start, accents.start_recipe(recipe)
        self.start_digest = accents.start_digest(recipe)

    def prepare(self, folder: Path, devices: int | None, device: DeviceName) -> None:
        """Trains the recogniser that the adapters need, unless it exists. It is hidden, being no run of its own."""
        if self.start_recipe:
            name, out = self.recipe.pooling.start, folder / f".start-{self.start_digest[:8]}"
            log.info("The adapters need a recogniser, which %s trains first. pooling.start can name yours.", name)
            train(self.start_recipe, self._corpus, out, devices=devices, resume=out.exists(), device=device)
            self.start = str(out)
            gather_objects(None)  # the other ranks wait until the first has marked it finished

    def data(self, recipe: Recipe) -> SpeechDataModule:
        network, data = load_network(self.start, trainable=True), recipe.data
        return SpeechDataModule(
            self._train(recipe),
            dev=read_split(self._corpus, data.source, "dev", transcribed_only=True),
            batch_size=data.batch_size,
            vocabulary=network.head.vocabulary,
            output_frames=network.encoder.output_frames,
            max_seconds=data.max_seconds,
            batches_per_epoch=ENDLESS,
            **feeding(recipe),
        )

    def module(self, recipe: Recipe, data: SpeechDataModule) -> AdaptationModule:
        network = load_network(self.start, trainable=True)
        recipe, network.about = network.sized_like(recipe), continued(network.about, self.start)
        network.encoder.augment = build_augment(recipe)
        own = data.trained_on(recipe.trainer.max_steps * recipe.trainer.accumulate)
        network.about.learned = (learned_by(self.start) | own).to_json()
        with seeded(recipe.seed):
            accents.add_pooling(network, recipe, self._rows(recipe))
            return assemble_module(recipe, network, data.domains).train()

    def variances(self, recipe: Recipe) -> list[float]:
        """By level."""
        return accents.prior_for(recipe, self._rows(recipe))[1]

    def digest(self, domain: str) -> str:
        return super().digest(domain) + self.start_digest

    def _train(self, recipe: Recipe) -> dict[str, list[Utterance]]:
        by_accent = read_split(self._corpus, recipe.data.source, "train", transcribed_only=True)
        if lacking := [name for name in recipe.data.source if name not in by_accent]:
            raise InputError(f"{lacking[0]} has no transcribed training clips. Set data.source to accents that have.")
        return {n: accents.some_minutes(n, rows, recipe.pooling.minutes, recipe.seed) for n, rows in by_accent.items()}

    def _rows(self, recipe: Recipe) -> list[Utterance]:
        return [utterance for rows in self._train(recipe).values() for utterance in rows]
