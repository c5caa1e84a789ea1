"""A trained encoder and CTC head, without the training heads."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da import checkpoint
from speech_da.audio.clips import SAMPLE_RATE, check_audio, read_clip, seekable
from speech_da.audio.identity import Speech
from speech_da.audio.pauses import phrases_in
from speech_da.batch import Batch, Encoded, Voice
from speech_da.data.dataset import SpeechDataset
from speech_da.data.plan import SCORING_SECONDS, Draw, batches_by_duration
from speech_da.decoding.beam_search import BeamSearch, Shortlist
from speech_da.decoding.decoder import Decoder
from speech_da.decoding.lm_names import NEEDS_A_MODEL, NONE, lm_named
from speech_da.decoding.lm_search import search_with, tuned
from speech_da.decoding.words import timed_words
from speech_da.devices import batch_scale, choose_device
from speech_da.errors import InputError, raise_problems
from speech_da.heads import CTCHead
from speech_da.inference import suta
from speech_da.inference.transcriber import CLIP_SECONDS, Clip, Transcriber, lock_of
from speech_da.inference.whisper import WhisperTranscriber
from speech_da.inference.windows import LONG, SHORT, Window, joined, windows_of
from speech_da.manifest import Utterance, require_transcripts
from speech_da.models.build import ExportedNetwork, Network, load_network
from speech_da.models.decoders import decoder_of
from speech_da.models.eight_bit import to_eight_bit
from speech_da.models.exported import ExportedEncoder
from speech_da.models.finetuning import SpeechEncoder
from speech_da.models.whisper import is_whisper
from speech_da.precision import has_fast_bfloat16, has_fast_eight_bit, is_large, widen
from speech_da.text.scoring import LOSS_SECONDS, Score
from speech_da.text.transcript import Word, text_of

_WINDOWS_AT_ONCE = 6
_HOUR = 3600 * SAMPLE_RATE
_PAD_TO_SAMPLES = 7680  # CPU kernels are compiled and kept for each input shape


class Recognizer(Transcriber):
    """With `suta`, the model adapts to each clip before transcribing it, and is reset afterwards.

    With `fast`, it runs in bfloat16 on hardware where that is faster than float32. `load` also tries 8 bits, which
    frees the float weights, and so is not done to an encoder of the caller's.
    """

    def __init__(
        self,
        encoder: SpeechEncoder | ExportedEncoder,
        head: CTCHead,
        device: str | None = None,
        selection: str | None = None,
        suta: bool = False,
        *,
        vad: bool | None = None,
        fast: bool = False,
    ) -> None:
        self.device = choose_device(device)
        self.encoder = encoder.to(self.device).eval()
        self.head = head.to(self.device).eval()
        self.vocabulary, self.router = head.vocabulary, encoder.router
        self.selection, self.suta, self.vad = selection, suta, vad
        self.eight_bit = getattr(encoder, "in_eight_bits", False)
        # Beside 8 bits, it pays only for convolutions over the waveform.
        has_use = not self.eight_bit or bool(getattr(encoder, "front_end_weights", list)())
        self.bfloat16 = fast and has_use and has_fast_bfloat16(self.device.type)
        self._frame_seconds = round(_HOUR / encoder.output_frames(_HOUR)) / SAMPLE_RATE
        self._max_seconds = encoder.max_seconds

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        device: str | None = None,
        suta: bool = False,
        *,
        vad: bool | None = None,
        fast: bool | None = None,
    ) -> "Recognizer | WhisperTranscriber":
        """`fast` takes the fastest arithmetic here, or if False, float32. By default a large model is fast."""
        chosen = choose_device(device)  # a wrong name is reported before the model loads
        if checkpoint.is_huggingface(model) and is_whisper(str(model)):
            return WhisperTranscriber(str(model), chosen, suta, vad)
        return cls.load_ctc(model, str(chosen), suta, vad, fast)

    @classmethod
    def load_ctc(
        cls,
        model: str | os.PathLike[str],
        device: str,
        suta: bool = False,
        vad: bool | None = None,
        fast: bool | None = None,
    ) -> Self:
        may_round = fast is not False and not suta and has_fast_eight_bit(choose_device(device).type)
        decoder, network = decoder_of(model), load_network(model, as_stored=may_round)
        loaded = cls.taking(network, device, suta, vad, fast)
        if decoder:
            loaded.use_decoder(decoder)
        loaded._loaded_from = os.path.abspath(model) if os.path.exists(model) else None  # noqa: PTH100, PTH110
        return loaded

    @classmethod
    def taking(
        cls,
        network: Network | ExportedNetwork,
        device: str,
        suta: bool = False,
        vad: bool | None = None,
        fast: bool | None = None,
    ) -> Self:
        """The network is then of no other use, since it may have lost its float weights."""
        encoder, head = network.encoder, network.head
        if fast is None:
            fast = is_large(encoder) and not suta  # SUTA's steps are finer than rounding
        if fast and not suta and choose_device(device).type == "cpu":
            to_eight_bit(encoder)
        widen(nn.ModuleList([encoder, head]))
        return cls(encoder, head, device, network.about.selection, suta, vad=vad, fast=fast)

    def use_decoder(self, decoder: Decoder) -> None:
        """In place of any language model and hot words."""
        self.search, self.tuned_on = decoder.search(self.vocabulary), Speech()
        self.decoder, self.terms = decoder, decoder.terms

    def use_language_model(
        self, path: str | os.PathLike[str] | None, tune_on: Sequence[Utterance] = (), **settings: Any
    ) -> dict[str, Any]:
        """Decode with an ARPA file, with the built-in "english" model, with the one in use (None), or with "none".

        `settings` are `weight`, `word_bonus` and `hot_words`. The first two are tuned if `tune_on` holds transcribed
        speech, which can then not be scored. Hot words in use stay unless others are given. So do a run's terms, except
        under "none". Returns the settings now in use.
        """
        hot_words = settings.pop("hot_words", self.search.hot_words.phrases if self.search else ())
        if path is None and self.search and self.search.language_model:
            search, tuned_on = self.search.with_weights(**settings).with_hot_words(hot_words), self.tuned_on
        elif path is not None and lm_named(path) != NONE:
            search = search_with(path, self.vocabulary, hot_words=hot_words, terms=self.terms, **settings)
            tuned_on = Speech()
        elif tune_on or any(value is not None for value in settings.values()):
            raise InputError(NEEDS_A_MODEL)
        else:
            search, tuned_on = BeamSearch(self.vocabulary, hot_words=hot_words), Speech()
        if tune_on:
            require_transcripts(tune_on, "tuning")
            search = tuned(search, self.shortlists(tune_on), [u.text or "" for u in tune_on])
            tuned_on |= Speech(tune_on)
        self.search, self.tuned_on = search if search.language_model or hot_words else None, tuned_on
        return search.settings

    def use_hot_words(self, hot_words: str | Iterable[str], bonus: float | None = None) -> dict[str, Any]:
        """Favour these phrases, in place of any earlier ones, and write them as given. A single string is one phrase.

        A language model in use stays, as do a run's terms. Returns the settings now in use.
        """
        self.search = (self.search or BeamSearch(self.vocabulary)).with_hot_words(hot_words, bonus)
        return self.search.settings

    def transcripts(self, utterances: Sequence[Utterance]) -> list[str]:
        clips = [row for row, u in enumerate(utterances) if self._is_clip(u.duration)]
        heard: dict[int, list[Word]] = {}
        for rows, _, encoded in self.encode([utterances[row] for row in clips]):
            heard.update(zip((clips[row] for row in rows), map(self._decode, _rows_of(encoded)), strict=True))
        heard |= {row: self._words_in_recording(u) for row, u in enumerate(utterances) if row not in heard}
        return [text_of(heard[row]) for row in range(len(utterances))]

    def shortlists(self, utterances: Sequence[Utterance]) -> list[list[Shortlist]]:
        """Each one's output, in the parts that are decoded apart. An hour of 16,384 classes would take 3 GB in full."""
        check_audio(utterances, as_clips=False)
        clips = [row for row, u in enumerate(utterances) if self._is_clip(u.duration)]
        heard: dict[int, list[Shortlist]] = {}
        for rows, _, encoded in self.encode([utterances[row] for row in clips]):
            for row, log_probs in zip(rows, _rows_of(encoded), strict=True):
                heard[clips[row]] = [Shortlist.of(log_probs.numpy())]
        for row in (row for row in range(len(utterances)) if row not in heard):
            with seekable(utterances[row]) as audio:
                heard[row] = [Shortlist.of(log_probs.numpy()) for _, log_probs in self._parts(self._stretches(audio))]
        return [heard[row] for row in range(len(utterances))]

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
        dataset = SpeechDataset(utterances, self.vocabulary)
        for rows in self._batches([u.duration for u in utterances]):
            batch = dataset[list(map(Draw, rows))].to(self.device)
            yield rows, batch, self._encode(batch)

    def require_short_enough(self, utterances: Sequence[Utterance]) -> None:
        limit = f"is over this model's limit of {self._max_seconds:g} s a clip. Cut it up."
        raise_problems([f"{u.name}: {u.duration:.0f} s {limit}" for u in utterances if u.duration > self._max_seconds])

    def _scores(self, utterances: Sequence[Utterance]) -> Iterator[tuple[int, Score]]:
        left = dict(enumerate(utterances))
        whole = [row for row, u in left.items() if u.duration <= min(LOSS_SECONDS, self._max_seconds)]
        for positions, batch, encoded in self.encode([left[row] for row in whole]):
            greedy = self.head.score(encoded, batch)
            for position, score, log_probs in zip(positions, greedy, _rows_of(encoded), strict=True):
                u = left.pop(whole[position])
                words = self._decode(log_probs) if self._is_clip(u.duration) else self._words_in_recording(u)
                yield whole[position], self._scored(u, words, score.ctc_loss)
        yield from ((row, self._scored(u, self._words_in_recording(u))) for row, u in left.items())

    def _is_clip(self, seconds: float) -> bool:
        return seconds <= min(CLIP_SECONDS, self._max_seconds) and not self.vad

    def _words_in_clips(self, clips: Sequence[Clip]) -> list[list[Word]]:
        skipped = [round(clip.context_seconds / self._frame_seconds) for clip in clips]
        rows = zip(self._outputs(clips), skipped, strict=True)
        return [self._decode(log_probs[first:], first * self._frame_seconds) for log_probs, first in rows]

    def _words_in_stretches(self, stretches: Iterable[Utterance]) -> Iterator[tuple[float, list[Word]]]:
        for start, log_probs in self._parts(stretches):
            yield start + self._frame_seconds * (len(log_probs) - 1), self._decode(log_probs, start)

    def _parts(self, stretches: Iterable[Utterance]) -> Iterator[tuple[float, Tensor]]:
        """Each part's start and `[T, classes]`. Holds a few windows at a time, however long the recording is."""
        frame, size = self._frame_seconds, LONG
        if getattr(self.encoder, "hears_phrases", False):
            stretches, size = (phrase for stretch in stretches for phrase in phrases_in(stretch)), SHORT
        windows = (window for stretch in stretches for window in windows_of(stretch, frame, size))

        def outputs() -> Iterator[tuple[Window, Tensor]]:
            while group := list(islice(windows, _WINDOWS_AT_ONCE)):
                yield from zip(group, self._log_probs([window.clip for window in group]), strict=True)

        return joined(outputs(), self.vocabulary, frame)

    def _decode(self, log_probs: Tensor, start: float = 0.0) -> list[Word]:
        return timed_words(log_probs, self.vocabulary, self.search, start, self._frame_seconds)

    def _log_probs(self, rows: Sequence[Utterance]) -> list[Tensor]:
        return self._outputs([Clip(read_clip(row), Voice(row.accent, row.speaker)) for row in rows])

    def _outputs(self, clips: Sequence[Clip]) -> list[Tensor]:
        """Each clip's `[T, classes]`, in order."""
        outputs: dict[int, Tensor] = {}
        for rows in self._batches([clip.seconds for clip in clips]):
            batch = Batch.from_rows([torch.from_numpy(clips[row].samples) for row in rows])
            batch.inputs = F.pad(batch.inputs, (0, -batch.inputs.shape[1] % _PAD_TO_SAMPLES))
            batch.voices = [clips[row].voice for row in rows]
            outputs.update(zip(rows, _rows_of(self._encode(batch.to(self.device))), strict=True))
        return [outputs[row] for row in range(len(clips))]

    def _batches(self, durations: Sequence[float]) -> list[list[int]]:
        if self.suta:
            return [[row] for row in range(len(durations))]
        batches = batches_by_duration(durations, SCORING_SECONDS * batch_scale(self.device))
        return [[draw.row for draw in draws] for draws in batches]

    @torch.no_grad()
    def _encode(self, batch: Batch) -> Encoded:
        def log_probs() -> Tensor:
            start = batch.inputs[0, : min(int(batch.lengths[0]), suta.MAX_SECONDS * SAMPLE_RATE)]
            return self.head.log_probs(
                self.encoder(replace(Batch.from_rows([start]), voices=batch.voices).to(self.device))
            )[0]

        weights = suta.suta_weights(self.encoder, self.encoder.input_layers()) if self.suta else []
        with (
            lock_of(self.encoder),
            suta.adapted(weights, log_probs, self.vocabulary.blank) if self.suta else nullcontext(),
            torch.autocast(self.device.type, torch.bfloat16) if self.bfloat16 else nullcontext(),
            nn.utils.parametrize.cached(),  # or a weight norm is computed anew for each group of clips
        ):
            encoded = self.encoder(batch)
        encoded.hidden = encoded.hidden.float()
        encoded.log_probs = self.head.log_probs(encoded)
        return encoded


def _rows_of(encoded: Encoded) -> list[Tensor]:
    """Each row's `[T, classes]`, without padding, on the CPU."""
    assert encoded.log_probs is not None
    return [row[:length] for row, length in zip(encoded.log_probs.cpu(), encoded.lengths.tolist(), strict=True)]
