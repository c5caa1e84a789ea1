"""An ONNX export as an encoder and a head, so that whatever transcribes or scores can use it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NoReturn, Self

import torch
from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from speech_da import checkpoint
from speech_da.audio.clips import Samples
from speech_da.batch import Batch, Encoded
from speech_da.errors import InputError
from speech_da.files import open_text
from speech_da.heads import CTCHead
from speech_da.text import Vocabulary

FORMAT_VERSION = 1
INPUT, OUTPUT = "samples", "log_probs"
LENGTHS, FRAMES = "lengths", "frames"  # a batched graph's second input and output


class ExportSettings(BaseModel):
    """What lies beside the graph. `n` samples give `max(0, n - window_samples) // hop_samples + 1` frames."""

    format_version: int = FORMAT_VERSION
    sample_rate: Literal[16000] = 16000
    symbols: tuple[str, ...]
    blank: int
    may_close_with_space: bool
    window_samples: int
    hop_samples: PositiveInt
    max_seconds: PositiveFloat
    weights: Literal["float32", "int8"]
    accent: str | None
    selection: str | None
    tokenizer: str | None = None  # for the loss only: transcribing needs just the symbols

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.symbols, self.blank, self.may_close_with_space, self.tokenizer)

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / checkpoint.ONNX_SETTINGS
        try:
            with open_text(path) as file:
                stored = json.load(file)
            if (version := stored["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path}: has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade speech-da."
                )
            return cls.model_validate(stored)
        except (json.JSONDecodeError, ValidationError, LookupError, TypeError):
            raise InputError(f"{path}: damaged. Copy the exported folder again, or export the model again.") from None

    def write(self, folder: Path) -> None:
        # ASCII, so that it reads the same under any default encoding.
        (folder / checkpoint.ONNX_SETTINGS).write_text(json.dumps(self.model_dump(), indent=2) + "\n")


class ExportedEncoder(nn.Module):
    """Runs the graph on the CPU, one clip at a time. Its `hidden` is already the log probabilities."""

    router = None

    def __init__(self, folder: Path, settings: ExportSettings) -> None:
        from speech_da.models import onnx_runtime

        super().__init__()
        self.max_seconds, self._folder, self._settings = settings.max_seconds, folder, settings
        self.hears_phrases = not settings.window_samples  # which only DeepSpeech2 lacks
        self._session = onnx_runtime.open_session(folder / checkpoint.ONNX_GRAPH, torch.get_num_threads())
        first, *others = self._session.get_outputs()
        self._is_batched = [output.name for output in others] == [FRAMES]
        if (first.name, first.shape[-1]) != (OUTPUT, len(settings.symbols)):
            raise InputError(
                f"{folder}: {checkpoint.ONNX_GRAPH} does not put out the symbols in {checkpoint.ONNX_SETTINGS}. "
                "Copy both files from the same export."
            )

    def input_layers(self) -> NoReturn:
        raise InputError(
            f"{self._folder}: is an ONNX export, whose weights --suta cannot change. "
            "Leave --suta out, or name the model that it was exported from."
        )

    def output_frames(self, samples: int) -> int:
        return max(0, samples - self._settings.window_samples) // self._settings.hop_samples + 1

    def log_probs(self, clips: Sequence[Samples]) -> list[Tensor]:
        """Each clip's `[T, symbols]`. A batched graph takes them together."""
        if not self._is_batched:
            return [torch.from_numpy(self._session.run(None, {INPUT: clip})[0]) for clip in clips]
        batch = Batch.from_rows(list(map(torch.from_numpy, clips)))
        rows, frames = self._session.run(None, {INPUT: batch.inputs.numpy(), LENGTHS: batch.lengths.numpy()})
        return [torch.from_numpy(row[:count]) for row, count in zip(rows, frames, strict=True)]

    def forward(self, batch: Batch) -> Encoded:
        """`[B, samples]` at 16 kHz to log probabilities `[B, T, symbols]`."""
        rows = zip(batch.inputs.float().cpu().numpy(), batch.lengths.tolist(), strict=True)
        clips = [self.log_probs([row[:length]])[0] for row, length in rows]
        lengths = torch.tensor([len(clip) for clip in clips], device=batch.inputs.device)
        return Encoded(pad_sequence(clips, batch_first=True).to(batch.inputs.device), lengths)


class ExportedHead(CTCHead):
    """Decodes and scores. The output layer is inside the graph."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(1, vocabulary)
        del self.output

    def log_probs(self, encoded: Encoded) -> Tensor:
        return encoded.hidden.float()
