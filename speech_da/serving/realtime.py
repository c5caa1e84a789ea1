"""`/v1/realtime`: live captions over a WebSocket, as a transcription session of OpenAI's Realtime protocol."""

import asyncio
import logging
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fastapi import WebSocket, WebSocketDisconnect

from speech_da.inference import Stream
from speech_da.inference.batching import AbandonedError
from speech_da.serving.answers import as_logprobs, as_object
from speech_da.serving.events import Event, Input, Transcription
from speech_da.serving.refusals import Refusal, refusal_for
from speech_da.serving.service import Service
from speech_da.serving.turns import Edge, Turns
from speech_da.text.transcript import Word, shifted, text_of

log = logging.getLogger(__name__)

IDLE_SECONDS = 60.0
MAX_MESSAGE_BYTES = 15 * 2**20
_MESSAGE_OVERHEAD = 100  # bytes, so that empty messages fill the backlog too
_SLICES_A_SECOND = 10  # a long message is captioned as it is heard, and none of its pauses is missed
_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_NORMAL, _FAILED, _RESTARTING = 1000, 1011, 1012


async def caption(socket: WebSocket, service: Service) -> None:
    with service.place("streams") as abandoned:
        await socket.accept("realtime" if "realtime" in socket.scope.get("subprotocols", ()) else None)
        inbox = _Inbox(socket, service.stopping, abandoned)
        session = _Session(socket, service, abandoned)
        try:
            with suppress(WebSocketDisconnect, AbandonedError):
                await session.run(inbox)
        finally:
            inbox.close()
            log.info("Stream: ended after %.1f s of audio.", session.seconds)


class _Inbox:
    """Reads ahead of the model, so that pings are answered and a dropped connection is noticed. None is its end."""

    def __init__(self, socket: WebSocket, stopping: asyncio.Event, abandoned: threading.Event) -> None:
        self._messages: asyncio.Queue[str | bytes | None] = asyncio.Queue()
        self._bytes, self._has_room = 0, asyncio.Event()
        self._tasks = [asyncio.ensure_future(self._read(socket, abandoned)), asyncio.ensure_future(stopping.wait())]
        for task in self._tasks:
            task.add_done_callback(lambda _: self._messages.put_nowait(None))

    async def next(self) -> str | bytes | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(IDLE_SECONDS):
                message = await self._messages.get()
            self._bytes -= len(message or "") + _MESSAGE_OVERHEAD
            self._has_room.set()
            return message
        return None

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _read(self, socket: WebSocket, abandoned: threading.Event) -> None:
        while (message := await socket.receive())["type"] == "websocket.receive":
            self._messages.put_nowait(content := message.get("text") or message.get("bytes") or "")
            self._bytes += len(content) + _MESSAGE_OVERHEAD
            while self._bytes > MAX_MESSAGE_BYTES:
                self._has_room.clear()
                await self._has_room.wait()
        abandoned.set()


class _Session:
    """An item is a turn of speech. A commit ends it, as does a pause under turn detection."""

    def __init__(self, socket: WebSocket, service: Service, abandoned: threading.Event) -> None:
        self._socket, self._service, self._abandoned = socket, service, abandoned
        self._input, self._id = Input(), _new_id("sess")
        self._recognizer = service.recognizer(Transcription(), abandoned)
        self._turns, self._wants_logprobs = Turns(by_level=self._recognizer.vad is False), False
        self._stream: Stream | None = None
        self.seconds = self._stream_start = self._item_start = 0.0
        self._item, self._previous_item, self._words = _new_id("item"), "", list[Word]()
        self._in_turn, self._unsettled = False, ""

    async def run(self, inbox: _Inbox) -> None:
        offers = [self._socket.headers.get("openai-beta"), *self._socket.scope.get("subprotocols", ())]
        is_beta = "realtime=v1" in offers or "openai-beta.realtime-v1" in offers
        await self._describe("transcription_session.created" if is_beta else "session.created")
        while (message := await inbox.next()) is not None:
            event = None
            try:
                await self._handle(event := Event.model_validate_json(message))
            except (WebSocketDisconnect, AbandonedError):
                raise
            except Exception as error:
                refusal = refusal_for(error)
                await self._send("error", error=refusal.body | {"event_id": event and event.event_id})
                if refusal.status >= 500:
                    return await self._socket.close(_FAILED)
        self._go_on()
        if self._stream:
            await self._commit()
        if self._service.stopping.is_set():
            return await self._socket.close(_RESTARTING, "The service is stopping.")
        return await self._socket.close(_NORMAL, f"Nothing was sent for {IDLE_SECONDS:g} s.")

    async def _handle(self, event: Event) -> None:
        if event.type.endswith("session.update") and event.session:
            await self._update(self._input.updated(event.session.changes))
            if "include" in event.session.model_fields_set:
                self._wants_logprobs = "item.input_audio_transcription.logprobs" in (event.session.include or ())
            await self._describe(f"{event.type}d")
        elif event.type == "input_audio_buffer.append" and event.audio is not None:
            size = self._input.format.bytes_a_second // _SLICES_A_SECOND
            for start in range(0, len(event.audio), size):
                await self._append(event.audio[start : start + size])
        elif event.type == "input_audio_buffer.commit":
            if not self._stream and not self._words:
                raise Refusal(400, "There is no audio to commit.", "input_audio_buffer_commit_empty")
            await self._commit()
        elif event.type == "input_audio_buffer.clear":
            self._stream = None
            self._begin_item()
            await self._send("input_audio_buffer.cleared")
        else:
            missing = "session" if event.type.endswith("session.update") else "audio"
            raise Refusal(400, f"{event.type} needs `{missing}`.", "missing_required_parameter", missing)

    async def _update(self, changed: Input) -> None:
        """The turn goes on, and so does the stream unless it was opened for other audio or another voice."""
        hints = changed.transcription or Transcription()
        if changed.transcription != self._input.transcription:
            recognizer = await self._service.in_thread(self._service.recognizer, hints, self._abandoned)
            self._recognizer.search = recognizer.search
        if _fixed_in_a_stream(changed) != _fixed_in_a_stream(self._input):
            await self._finish_stream()
        self._input = changed

    async def _append(self, data: bytes) -> None:
        self._go_on()
        words, edges = await self._service.in_thread(self._feed, data)
        assert self._stream
        for edge in (edge for edge in edges if edge.is_start and not self._in_turn):
            self._in_turn, start = True, round(1000 * max(edge.seconds, self._item_start))
            await self._send("input_audio_buffer.speech_started", item_id=self._item, audio_start_ms=start)
        await self._say(words, self._stream.unsettled())
        if edges and not edges[-1].is_start:
            await self._commit()

    def _feed(self, data: bytes) -> tuple[list[Word], list[Edge]]:
        given, detection = self._input.format, self._input.turn_detection
        if not self._stream:
            hints, settings = self._input.transcription or Transcription(), self._service.settings
            self._stream_start = self.seconds
            self._stream = self._recognizer.stream(
                given.sample_rate,
                delay=hints.delay or settings.delay,
                accent=hints.accent or settings.accent,
                speaker=hints.speaker,
            )
        words = self._stream.feed(audio := given.decoded(data))
        self.seconds += len(data) / given.bytes_a_second
        return words, list(self._turns.hear(audio, given.sample_rate, self.seconds, detection)) if detection else []

    async def _commit(self) -> None:
        await self._finish_stream()
        await self._complete()

    async def _finish_stream(self) -> None:
        if stream := self._stream:
            self._stream = None
            await self._say(await self._service.in_thread(stream.finish), [])

    async def _say(self, final: Sequence[Word], unsettled: Sequence[Word]) -> None:
        """`words` and `unsettled` are additions to the protocol, which other clients pass over."""
        if not final and text_of(unsettled) == self._unsettled:
            return
        self._unsettled = text_of(unsettled)
        delta, logprobs = " " * bool(self._words and final) + text_of(final), self._logprobs(final, bool(self._words))
        self._words += final
        words = list(map(as_object, shifted(final, self._stream_start)))
        item = {"item_id": self._item, "content_index": 0, **logprobs}
        await self._send(f"{_TRANSCRIPTION}.delta", **item, delta=delta, words=words, unsettled=self._unsettled)

    async def _complete(self) -> None:
        if self._in_turn:
            now = round(1000 * self.seconds)
            await self._send("input_audio_buffer.speech_stopped", item_id=self._item, audio_end_ms=now)
        previous, self._previous_item = self._previous_item or None, self._item
        await self._send("input_audio_buffer.committed", item_id=self._item, previous_item_id=previous)
        usage = {"type": "duration", "seconds": round(self.seconds - self._item_start, 3)}
        item = {"item_id": self._item, "content_index": 0, **self._logprobs(self._words, False)}
        await self._send(f"{_TRANSCRIPTION}.completed", **item, transcript=text_of(self._words), usage=usage)
        self._begin_item()

    def _logprobs(self, words: Sequence[Word], follows_others: bool) -> dict[str, Any]:
        return {"logprobs": as_logprobs(words, follows_others)} if self._wants_logprobs else {}

    def _begin_item(self) -> None:
        self._item, self._item_start, self._words = _new_id("item"), self.seconds, []
        self._turns.end()
        self._in_turn, self._unsettled = False, ""

    async def _describe(self, kind: str) -> None:
        settings = self._input.model_dump(exclude={"transcription": {"delay"}})
        settings["format"]["rate"] = self._input.format.sample_rate
        session = {"id": self._id, "object": "realtime.transcription_session", "type": "transcription"}
        is_beta = kind.startswith("transcription_session")
        await self._send(kind, session=session | (self._input.as_beta() if is_beta else {"audio": {"input": settings}}))

    async def _send(self, kind: str, **fields: Any) -> None:
        self._go_on()
        try:
            async with asyncio.timeout(IDLE_SECONDS):  # a client that never reads must not keep its place
                await self._socket.send_json({"type": kind, "event_id": _new_id("event"), **fields})
        except TimeoutError:
            raise AbandonedError from None

    def _go_on(self) -> None:
        if self._abandoned.is_set():
            raise AbandonedError


def _fixed_in_a_stream(settings: Input) -> object:
    hints = settings.transcription or Transcription()
    return settings.format.type, settings.format.sample_rate, hints.delay, hints.accent, hints.speaker


def _new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:20]}"
