"""The options with which `evaluate`, `transcribe` and `serve` run a speech model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speech_da.decoding.lm_names import NEEDS_A_MODEL, NONE, lm_named
from speech_da.errors import InputError
from speech_da.manifest import read_with_accent
from speech_da.terminal import stderr

if TYPE_CHECKING:
    from speech_da.inference.transcriber import Transcriber

LanguageModel = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="An ARPA n-gram model, english (built in) or none; by default, the run's own."),
]
LanguageWeight = Annotated[
    float | None, typer.Option(metavar="X", help="How much the language model counts against the audio.")
]
WordBonus = Annotated[float | None, typer.Option(metavar="X", help="With a language model, the reward for each word.")]
HotWords = Annotated[list[str] | None, typer.Option(metavar="WORD", help="A name or phrase to favour; may repeat.")]
HotWordFile = Annotated[
    Path | None,
    typer.Option("--hot-words", metavar="FILE", help="Names or phrases to favour, one a line, spelled as wanted."),
]
Tune = Annotated[
    Path | None, typer.Option(metavar="MANIFEST", help="Choose --lm-weight and --word-bonus on this dev speech.")
]
Vad = Annotated[
    bool | None,
    typer.Option("--vad/--no-vad", help="Skip what is not speech; by default, in streams and audio over 40 s."),
]
Fast = Annotated[
    bool | None,
    typer.Option("--fast/--exact", help="8 bits or bfloat16, or else float32; by default, a large model is fast."),
]
Suta = Annotated[
    bool, typer.Option("--suta", help="Adapt the model to each clip before transcribing it; about 30 times slower.")
]
Accent = Annotated[str | None, typer.Option(metavar="NAME", help="For a model with adapters for each accent.")]
Delay = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="How long a live word waits to be final; longer is surer.")
]


@dataclass(frozen=True)
class Decoding:
    lm: str | Path | None
    weight: float | None
    word_bonus: float | None
    hot_words: Sequence[str]
    tune: Path | None
    vad: bool | None
    fast: bool | None
    suta: bool
    hot_word_file: Path | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        has_weights = (self.weight, self.word_bonus) != (None, None)
        if self.tune and has_weights:
            raise InputError("--tune chooses --lm-weight and --word-bonus itself. Leave either it or them out.")
        if self.lm is not None:  # a model takes long to load, so a wrong file is reported first
            object.__setattr__(self, "lm", lm_named(self.lm))
        if has_weights:
            from speech_da.decoding.beam_search import check_weights

            check_weights(self.weight, self.word_bonus)
        if self.hot_word_file:
            _ = self.phrases

    @cached_property
    def phrases(self) -> list[str]:
        """The hot words of both options."""
        from speech_da.decoding.hot_words import read_hot_words

        return [*self.hot_words, *(read_hot_words(self.hot_word_file) if self.hot_word_file else ())]

    @property
    def is_plain(self) -> bool:
        return not (self.lm or self._sets_weights or self.phrases or self.fast or self.suta) and self.vad is None

    @property
    def _sets_weights(self) -> bool:
        return bool(self.tune) or (self.weight, self.word_bonus) != (None, None)

    def open(self, model: str) -> "Transcriber":
        from speech_da.inference import Recognizer
        from speech_da.models.decoders import decoder_of

        if self._sets_weights and self.lm in (None, NONE):
            own = None if self.lm else decoder_of(model)
            if not (own and (own.arpa or own.english)):
                raise InputError(NEEDS_A_MODEL)
        dev = read_with_accent(self.tune) if self.tune else []
        recognizer = Recognizer.load(model, self.device, suta=self.suta, vad=self.vad, fast=self.fast)
        if self.fast and not (recognizer.bfloat16 or recognizer.eight_bit):
            stderr.print("Neither bfloat16 nor 8 bits would be faster here, so the model runs in float32.")
        elif self.fast is None and (recognizer.bfloat16 or recognizer.eight_bit):
            stderr.print(f"{model} runs in {'8 bits' if recognizer.eight_bit else 'bfloat16'}. --exact gives float32.")
        if self._sets_weights or (self.lm and (self.lm != NONE or recognizer.search)):
            settings = recognizer.use_language_model(
                self.lm, dev, weight=self.weight, word_bonus=self.word_bonus, hot_words=self.phrases
            )
            if dev:
                weights = f"--lm-weight {settings['weight']:g} --word-bonus {settings['word_bonus']:g}"
                stderr.print(f"Tuned on {self.tune}: {weights}")
        elif self.phrases:
            recognizer.use_hot_words(self.phrases)
        return recognizer


def note_adapters(recognizer: "Transcriber", model: str, accent: str | None, speaker: str | None = None) -> None:
    if accent and not recognizer.router:
        stderr.print(f"Warning: {model} has no adapters for accents, so --accent has no effect.")
    elif speaker and not recognizer.knows_speaker(accent or "", speaker):
        stderr.print(f"Warning: {model} has no adapters for the speaker {speaker}, so --speaker has no effect.")
    recognizer.note_unknown([accent] if accent else [])
