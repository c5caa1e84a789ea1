"""What requests share: the model, threads to wait for it in, and a limited number of places."""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, StringConstraints

from speech_da.audio.clips import SAMPLE_RATE
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.hot_words import MAX_CHARACTERS, HotWords
from speech_da.errors import InputError
from speech_da.inference import Recognizer
from speech_da.inference.batching import Batcher
from speech_da.serving.prompts import listed_in
from speech_da.serving.refusals import Refusal
from speech_da.serving.settings import Settings

MAX_KEYWORDS = 1000

Phrase = Annotated[str, StringConstraints(max_length=MAX_CHARACTERS)]
Result = TypeVar("Result")


class Hints(BaseModel):
    """What an upload or a stream may say of its speech."""

    keywords: list[Phrase] | None = Field(default=None, max_length=MAX_KEYWORDS)
    prompt: str | None = Field(default=None, max_length=10_000)
    language: Phrase | None = None
    accent: Phrase | None = None
    speaker: Phrase | None = None


class Service:
    def __init__(self, recognizer: Recognizer, settings: Settings) -> None:
        warm_up = recognizer.stream()  # loads the speech detector and the kernels, which the first caller would await
        warm_up.feed(np.zeros(SAMPLE_RATE // 2, np.float32))
        warm_up.finish()
        self.settings, self.stopping = settings, asyncio.Event()
        self.in_hand = Counter[str]()
        self._batcher = Batcher(recognizer)
        self._threads = ThreadPoolExecutor(settings.max_requests + settings.max_streams, "request")

    def close(self) -> None:
        self._threads.shutdown()
        self._batcher.close()

    @contextmanager
    def place(self, kind: Literal["requests", "streams"]) -> Iterator[threading.Event]:
        """Held from before the first byte is read. Setting the event abandons the work, as leaving does."""
        limit = self.settings.max_requests if kind == "requests" else self.settings.max_streams
        if self.stopping.is_set():
            raise Refusal(503, "The service is stopping. Try again shortly.")
        if self.in_hand[kind] >= limit:
            raise Refusal(429, f"The service has its limit of {limit} {kind} in hand. Try again shortly.", "queue_full")
        self.in_hand[kind] += 1
        abandoned = threading.Event()
        try:
            yield abandoned
        finally:
            abandoned.set()
            self.in_hand[kind] -= 1

    async def in_thread(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def recognizer(self, hints: Hints, abandoned: threading.Event) -> Recognizer:
        """For one caller, whose hot words come on top of the service's."""
        held_to, asked = self.settings.language, (hints.language or "auto").lower()
        if held_to and asked != "auto" and not asked.startswith(held_to):  # Whisper would translate, or make words up
            advice = "For another, start it with that code after the model's name, as in openai/whisper-small:de."
            raise Refusal(400, f"This service hears only `{held_to}`. {advice}", "invalid_value", "language")
        recognizer = self._batcher.recognizer(abandoned)
        keywords = [phrase for phrase in hints.keywords or () if phrase.strip()]
        try:
            for phrase in keywords:
                HotWords(phrase, recognizer.head.vocabulary)
            if phrases := keywords + _writable(listed_in(hints.prompt or ""), recognizer):
                own = recognizer.search.hot_words.by_letters if isinstance(recognizer.search, BeamSearch) else {}
                recognizer.use_hot_words([*phrases, *own.values()])
        except InputError as error:
            message = str(error) if recognizer.has_loss else "This model takes no hot words. Leave them out."
            raise Refusal(400, message, "invalid_value", "keywords") from None
        return recognizer


def _writable(hints: list[str], recognizer: Recognizer) -> list[str]:
    """What the model cannot take as a hot word is passed over."""
    phrases = []
    for hint in hints[:MAX_KEYWORDS]:
        if recognizer.has_loss and len(hint) <= MAX_CHARACTERS:
            with suppress(InputError):
                phrases += HotWords(hint, recognizer.head.vocabulary).phrases
    return phrases
