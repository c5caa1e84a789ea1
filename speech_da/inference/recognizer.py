"""A trained encoder and CTC head, without the training heads."""

import os
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import nn

from speech_da import checkpoint
from speech_da.audio import read_audio
from speech_da.batch import Batch, Encoded
from speech_da.config import Recipe
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import batches_by_duration
from speech_da.heads import CTCHead
from speech_da.manifest import Utterance
from speech_da.models.build import build_encoder
from speech_da.scoring import Score
from speech_da.text import Vocabulary


class Recognizer:
    """Transcribes and scores in float32. `selection` says how the checkpoint was chosen, if it was."""

    def __init__(
        self, encoder: nn.Module, head: CTCHead, device: str | None = None, selection: str | None = None
    ) -> None:
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.encoder = encoder.to(self.device).eval()
        self.head = head.to(self.device).eval()
        self.selection = selection

    @classmethod
    def load(cls, model: str | os.PathLike[str], device: str | None = None) -> Self:
        stored = checkpoint.read_checkpoint(checkpoint.find_checkpoint(model))
        about = stored[checkpoint.KEY]
        with torch.random.fork_rng(devices=[]):  # loading a model should not move the caller's random state
            encoder = build_encoder(Recipe.model_validate(about["recipe"]))
            head = CTCHead(encoder.layer_sizes[-1], Vocabulary(**about["vocabulary"]))
        weights = {name: value for name, value in stored["state_dict"].items() if not name.startswith("objectives.")}
        nn.ModuleDict({"encoder": encoder, "head": head}).load_state_dict(weights)
        return cls(encoder, head, device, about.get("selection"))

    @torch.inference_mode()
    def transcribe(self, path: str | os.PathLike[str]) -> str:
        """The words in an audio file, which may have any sample rate and number of channels."""
        batch = Batch.from_rows([torch.from_numpy(read_audio(path))]).to(self.device)
        return self.head.transcripts(self._encode(batch))[0]

    @torch.inference_mode()
    def score(self, utterances: Sequence[Utterance], on_progress: Callable[[int], None] | None = None) -> list[Score]:
        """A score for each transcribed utterance, in order. `on_progress` is told each batch's size."""
        dataset = SpeechDataset(utterances, self.head.vocabulary)
        scores: dict[int, Score] = {}
        for draws in batches_by_duration([u.duration for u in utterances]):
            batch = dataset[draws].to(self.device)
            scores.update(zip((draw.row for draw in draws), self.head.score(self._encode(batch), batch), strict=True))
            if on_progress:
                on_progress(len(draws))
        return [scores[row] for row in range(len(utterances))]

    def _encode(self, batch: Batch) -> Encoded:
        encoded = self.encoder(batch)
        encoded.log_probs = self.head.log_probs(encoded)
        return encoded
