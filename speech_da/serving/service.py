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
from speech_da.decoding.hot_words import MAX_CHARACTERS, HotWords
from speech_da.errors import InputError
from speech_da.inference import Recognizer
from speech_da.inference.batching import Batcher
from speech_da.inference.transcriber import Transcriber
from speech_da.serving.prompts import listed_in
from speech_da.serving.refusals import Refusal
from speech_da.serving.settings import Settings

MAX_KEYWORDS = 1000

Phrase = Annotated[str, StringConstraints(max_length=MAX_CHARACTERS)]
Result = TypeVar("Result")


class Hints(BaseModel):
    """What an upload or a stream may say of its speech."""

    keywords: list[str] | None = Field(default=None, max_length=MAX_KEYWORDS)
    prompt: str | None = Field(default=None, max_length=10_000)
    language: Phrase | None = None
    languages: list[Phrase] | None = Field(default=None, max_length=100)
    accent: Phrase | None = None
    speaker: Phrase | None = None


class Service:
    def __init__(self, recognizer: Transcriber, settings: Settings) -> None:
        warm_up = recognizer.stream()  # loads the speech detector and the kernels, which the first caller would await
        warm_up.feed(np.zeros(SAMPLE_RATE // 2, np.float32))
        warm_up.finish()
        self.settings, self.stopping = settings, asyncio.Event()
        self.in_hand = Counter[str]()
        self._model = Batcher(recognizer) if isinstance(recognizer, Recognizer) else recognizer
        self._threads = ThreadPoolExecutor(settings.max_requests + settings.max_streams, "request")

    def close(self) -> None:
        self._threads.shutdown()
        if isinstance(self._model, Batcher):
            self._model.close()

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

    def recognizer(self, hints: Hints, abandoned: threading.Event) -> Transcriber:
        """For one caller, whose hot words come on top of the service's. They only guide, so none is refused."""
        if not isinstance(self._model, Batcher):
            _require_own_language(self._model, [*(hints.languages or ()), *filter(None, [hints.language])])
            return self._model
        recognizer, keywords = self._model.recognizer(abandoned), list[str]()
        for entry in [*(hints.keywords or ()), *listed_in(hints.prompt or "")[:MAX_KEYWORDS]]:
            with suppress(InputError):  # the model cannot spell it
                keywords += HotWords(entry, recognizer.vocabulary).phrases if len(entry) <= MAX_CHARACTERS else []
        if keywords:
            recognizer.use_hot_words([*keywords, *(recognizer.search.hot_words.writable if recognizer.search else ())])
        return recognizer


def _require_own_language(whisper: Any, languages: list[str]) -> None:
    """In another language than its own, it would translate or make words up."""
    if languages and not any(each.lower().startswith(("auto", whisper.language)) for each in languages):
        advice = "For another, start it with that code after the model's name, as in openai/whisper-small:de."
        raise Refusal(400, f"This service hears only `{whisper.language}`. {advice}", "invalid_value", "language")
