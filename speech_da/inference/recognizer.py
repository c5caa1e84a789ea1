"""A trained encoder and CTC head, without the training heads."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor, nn

from speech_da.audio import MAX_CLIP_SECONDS, SAMPLE_RATE, audio_seconds, read_audio
from speech_da.batch import Batch, Encoded, Voice
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import Draw, batches_by_duration
from speech_da.errors import raise_problems
from speech_da.heads import CTCHead
from speech_da.hierarchy import parts_of
from speech_da.inference import suta
from speech_da.manifest import Utterance
from speech_da.models.build import load_network
from speech_da.pauses import cut_at_pauses
from speech_da.scoring import Score

log = logging.getLogger(__name__)

_PIECE_SECONDS = 30


class Recognizer:
    """Transcribes and scores in float32. `selection` says how the checkpoint was chosen, if it was.

    With `suta`, the model adapts to each clip before transcribing it, and is reset afterwards.
    """

    def __init__(
        self,
        encoder: nn.Module,
        head: CTCHead,
        device: str | None = None,
        selection: str | None = None,
        suta: bool = False,
    ) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.encoder = encoder.to(self.device).eval()
        self.head = head.to(self.device).eval()
        self.selection, self.suta = selection, suta
        self._max_seconds: float = getattr(encoder, "max_seconds", MAX_CLIP_SECONDS)

    @classmethod
    def load(cls, model: str | os.PathLike[str], device: str | None = None, suta: bool = False) -> Self:
        network = load_network(model)
        return cls(network.encoder, network.head, device, network.about.get("selection"), suta)

    def transcribe(self, path: str | os.PathLike[str], accent: str | None = None, speaker: str | None = None) -> str:
        """The words in an audio file, which may have any sample rate and number of channels.

        A recording that is too long for the model to take whole is cut at pauses. A model with adapters for
        `accent` or `speaker` uses them.
        """
        seconds = audio_seconds(path)
        if seconds <= self._max_seconds:
            batch = Batch.from_rows([torch.from_numpy(read_audio(path))]).to(self.device)
            return self.head.transcripts(self._encode(replace(batch, voices=[Voice(accent, speaker)])))[0]
        pieces = cut_at_pauses(Utterance(str(path), seconds, accent=accent, speaker=speaker), _PIECE_SECONDS)
        return " ".join(filter(None, self.transcripts(pieces)))

    def transcripts(self, utterances: Sequence[Utterance]) -> list[str]:
        """The words in each utterance, in order."""
        texts: dict[int, str] = {}
        for rows, _, encoded in self.encode(utterances):
            texts.update(zip(rows, self.head.transcripts(encoded), strict=True))
        return [texts[row] for row in range(len(utterances))]

    def score(self, utterances: Sequence[Utterance], on_progress: Callable[[int], None] | None = None) -> list[Score]:
        """A score for each transcribed utterance, in order. `on_progress` is told each batch's size."""
        scores: dict[int, Score] = {}
        for rows, batch, encoded in self.encode(utterances):
            scores.update(zip(rows, self.head.score(encoded, batch), strict=True))
            if on_progress:
                on_progress(len(rows))
        return [scores[row] for row in range(len(utterances))]

    def representations(self, utterances: Sequence[Utterance]) -> Tensor:
        """`[N, H]`, the mean over each utterance's frames of the last hidden layer."""
        means: dict[int, Tensor] = {}
        for rows, _, encoded in self.encode(utterances):
            sums = encoded.hidden.masked_fill(~encoded.valid[..., None], 0).sum(dim=1)
            means.update(zip(rows, (sums / encoded.lengths[:, None]).cpu(), strict=True))
        return torch.stack([means[row] for row in range(len(utterances))])

    def encode(self, utterances: Sequence[Utterance]) -> Iterator[tuple[list[int], Batch, Encoded]]:
        """Batches in order of duration: their positions in `utterances`, and the model's input and output."""
        self.require_short_enough(utterances)
        dataset = SpeechDataset(utterances, self.head.vocabulary)
        batches = batches_by_duration([u.duration for u in utterances])
        for draws in [[Draw(row)] for row in range(len(utterances))] if self.suta else batches:
            batch = dataset[draws].to(self.device)
            yield [draw.row for draw in draws], batch, self._encode(batch)

    def knows_speaker(self, accent: str, speaker: str) -> bool:
        router = getattr(self.encoder, "router", None)
        return bool(router and router.speakers and router.hierarchy.has_own((*parts_of(accent), speaker)))

    def note_unknown(self, accents: Iterable[str]) -> None:
        """Says which accents a model with adapters for each has none for."""
        if (router := getattr(self.encoder, "router", None)) and router.hierarchy.levels != ((),):
            known = sorted({parts_of(domain)[0] for domain in router.hierarchy.domains})
            if unknown := sorted({accent for accent in accents if not router.hierarchy.knows(accent)}):
                log.info(
                    "The model has no adapters of their own for %s. Its accents are: %s.",
                    ", ".join(unknown),
                    ", ".join(known),
                )

    def require_short_enough(self, utterances: Sequence[Utterance]) -> None:
        limit = f"is over this model's limit of {self._max_seconds:g} s a clip. Cut it up."
        raise_problems([f"{u.name}: {u.duration:.0f} s {limit}" for u in utterances if u.duration > self._max_seconds])

    @torch.no_grad()
    def _encode(self, batch: Batch) -> Encoded:
        def log_probs() -> Tensor:
            start = batch.inputs[0, : min(int(batch.lengths[0]), suta.MAX_SECONDS * SAMPLE_RATE)]
            return self.head.log_probs(
                self.encoder(replace(Batch.from_rows([start]), voices=batch.voices).to(self.device))
            )[0]

        weights = suta.suta_weights(self.encoder, self.encoder.input_layers()) if self.suta else []  # type: ignore[operator]
        with suta.adapted(weights, log_probs, self.head.vocabulary.blank) if self.suta else nullcontext():
            encoded = self.encoder(batch)
        encoded.log_probs = self.head.log_probs(encoded)
        return encoded
