"""Whisper, which is no CTC model: it can transcribe and teach, but not be adapted."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from speech_da import checkpoint
from speech_da.audio.clips import SAMPLE_RATE, Samples
from speech_da.audio.pauses import quietest_sample
from speech_da.errors import InputError
from speech_da.text.transcript import Word, shifted

WINDOW_SECONDS = 30
_PROMPT_TOKENS = 4
_SHORTEST_SPLIT = 8 * SAMPLE_RATE  # samples; fewer that fill the decoder are a loop, and not speech


def is_whisper(name: str) -> bool:
    """Refuses a name that is no model."""
    if not checkpoint.is_huggingface(name):
        checkpoint.kind_of(name)
        return False
    from speech_da.models import huggingface

    return huggingface.model_kind(name) == "whisper"


class Whisper:
    """`name` may end with a language, as in `openai/whisper-small:hi`. Otherwise it hears `language`, or guesses."""

    def __init__(self, name: str, device: torch.device, language: str | None) -> None:
        from speech_da.models import huggingface

        asked = checkpoint.split_name(name).language
        self.model, self._processor = huggingface.load_whisper(name)
        self.model.to(device)
        settings, self._quietly = self.model.generation_config, huggingface.quietly
        is_multilingual = getattr(settings, "is_multilingual", False)
        if asked and f"<|{asked}|>" not in (settings.lang_to_id if is_multilingual else ["<|en|>"]):
            raise InputError(f"{name}: has no language {asked}. Give a code such as en or hi, to a multilingual model.")
        self._options: dict[str, Any] = {"task": "transcribe", "language": asked or language} if is_multilingual else {}

    @torch.no_grad()
    def words(self, windows: Sequence[Samples], timed: bool = False) -> list[list[Word]]:
        """For audio of up to `WINDOW_SECONDS` each. Times and confidences mean something only if `timed`."""
        inputs = self._processor(
            list(windows), sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True
        ).to(self.model.device)
        has_times = timed and hasattr(self.model.generation_config, "alignment_heads")
        most = self.model.config.max_target_positions - _PROMPT_TOKENS
        with self._quietly():
            output = self.model.generate(
                **inputs,
                **self._options,
                max_new_tokens=most,
                num_beams=1,
                force_unique_generate_call=True,
                return_dict_in_generate=True,
                return_token_timestamps=has_times,
                output_scores=timed,
            )
        heard = []
        for row, samples in enumerate(windows):
            tokens = output["sequences"][row].tolist()
            said = [place for place, token in enumerate(tokens) if token < self._processor.tokenizer.eos_token_id]
            if len(said) >= most - 1 and len(samples) >= _SHORTEST_SPLIT:  # Hindi takes several tokens a letter
                heard.append(self._in_halves(samples, timed))
                continue
            spread = np.linspace(0, len(samples) / SAMPLE_RATE, len(tokens))
            ends = output["token_timestamps"][row].tolist() if has_times else spread.tolist()
            steps = output["scores"] if timed else ()
            sure = [1.0] * (len(tokens) - len(steps)) + [float(step[row].softmax(dim=0).max()) for step in steps]
            heard.append(self._as_words(tokens, said, ends, sure))
        return heard

    def _as_words(self, tokens: list[int], said: list[int], ends: list[float], sure: list[float]) -> list[Word]:
        """`said` holds the places of the tokens that are text."""
        decode = self._processor.tokenizer.decode
        starts = [n for n, place in enumerate(said) if not n or decode([tokens[place]]).startswith(" ")]
        words = []
        for first, stop in pairwise([*starts, len(said)]):
            places = said[first:stop]
            if text := decode([tokens[place] for place in places], clean_up_tokenization_spaces=False).strip():
                start, end = ends[places[0] - 1], ends[places[-1]]
                words.append(Word(text, round(start, 3), round(end, 3), round(min(sure[p] for p in places), 3)))
        return words

    def _in_halves(self, samples: Samples, timed: bool) -> list[Word]:
        third = len(samples) // 3
        cut = third + quietest_sample(samples[third : 2 * third])
        before, after = self.words([samples[:cut], samples[cut:]], timed)
        return before + shifted(after, cut / SAMPLE_RATE)
