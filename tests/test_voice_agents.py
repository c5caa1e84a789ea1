"""`serve` as voice agents and web pages use it: LiveKit's plugin, turns, updates, speakers and other origins."""

import asyncio
import base64
import json
import math
from contextlib import contextmanager
from importlib import resources

import numpy as np
import openai
import pytest
import soundfile
import soxr
from openai.types.audio import TranscriptionDiarized
from openai.types.beta.realtime import TranscriptionSessionUpdatedEvent
from support import say
from test_serving import (
    COMPLETED,
    KEY,
    PATH,
    RATE,
    TEXT,
    append,
    audio,
    client,
    live,
    model,
    no_proxy,
    pcm,
    post,
    running,
    served,
)
from voice_support import Scripted, converse

from speech_da import InputError
from speech_da.inference import Recognizer
from speech_da.serving.settings import checked_origin

__all__ = ["client", "model", "no_proxy", "served"]  # fixtures


def quiet(seconds, rate=RATE):
    return np.zeros(round(seconds * rate))


def update(**changes):
    return {"type": "session.update", "session": {"type": "transcription", "audio": {"input": changes}}}


@contextmanager
def session(served, **options):
    """Gives a function that sends events or samples, and returns all that they led to."""

    def exchange(*messages):
        for each in (*messages, {"type": "input_audio_buffer.append"}):  # the error for the last comes after the rest
            connection.send(json.dumps(each if isinstance(each, dict) else append(pcm(each))))
        events = [json.loads(connection.recv(30))]
        while events[-1].get("error", {}).get("param") != "audio":
            events.append(json.loads(connection.recv(30)))
        return events[:-1]

    with live(served.url, **options) as connection:
        yield exchange


def transcripts(events):
    assert [event for event in events if event["type"] == "error"] == []
    return [event["transcript"] for event in events if event["type"] == COMPLETED]


@pytest.mark.parametrize(("silence", "turns"), [(300, [" cab", "bac "]), (1200, [" cab bac "])])
def test_a_turn_ends_after_the_silence_that_was_asked_for_even_without_the_detector(served, silence, turns):
    settings = update(format={"rate": RATE}, turn_detection={"type": "server_vad", "silence_duration_ms": silence})
    with session(served) as exchange:
        events = exchange(settings, quiet(1), say("ab cab "), quiet(0.7), say("bac ca "), quiet(1.5))
    assert all(part in text for part, text in zip(turns, transcripts(events), strict=True))  # silence gives it a letter
    start, end = (next(e[key] for e in events if key in e) for key in ("audio_start_ms", "audio_end_ms"))
    assert 500 < start < 1000 and end == pytest.approx((1700 if silence < 700 else 3100) + silence, abs=150)


def test_a_turn_starts_before_real_speech_does(model):
    speech = soundfile.read(resources.files("speech_da.export") / "speech/sense-and-sensibility-0880.flac")[0]
    onset = 1000 * (2 + np.flatnonzero(np.abs(speech) > 0.1 * np.abs(speech).max())[0] / RATE)
    with running(Recognizer(model.encoder, model.head)) as served, session(served) as exchange:
        events = exchange(update(format={"rate": RATE}), quiet(2), speech, quiet(1))
    (start,) = [event["audio_start_ms"] for event in events if "audio_start_ms" in event]
    assert onset - 800 < start < onset


def test_an_update_during_speech_ends_no_turn_keeps_what_it_leaves_out_and_passes_over_bad_keywords(served):
    first = update(format={"rate": RATE}, transcription={"language": "en"}, turn_detection={"silence_duration_ms": 400})
    second = update(format=None, transcription={"keywords": ["GPT-4", "CbA"]}, turn_detection={"type": "server_vad"})
    second["session"]["include"] = ["item.input_audio_transcription.logprobs"]
    samples = say(TEXT + " ")
    with session(served) as exchange:
        events = exchange(first, samples[:24000], second, samples[24000:], quiet(0.6))
    assert [text[: len(TEXT)] for text in transcripts(events)] == [TEXT.replace("cba", "CbA")]
    assert "".join(each["token"] for each in events[-1]["logprobs"]) == events[-1]["transcript"]
    kept = [event for event in events if event["type"] == "session.updated"][-1]["session"]["audio"]["input"]
    assert (kept["format"]["rate"], kept["transcription"]["language"]) == (RATE, "en")


def test_the_beta_protocol_is_answered_in_its_own_terms(served):
    settings = {"input_audio_format": "g711_ulaw", "input_audio_transcription": {"prompt": "Cab, Bac"}}
    sound = append(audio(say("ab cab", 8000), 8000, format="RAW", subtype="ULAW"))
    with session(served, subprotocols=["realtime", "openai-beta.realtime-v1"]) as exchange:
        asked = {"type": "transcription_session.update", "session": settings | {"turn_detection": None}}
        events = exchange(asked, sound, {"type": "input_audio_buffer.commit"})
    updated = TranscriptionSessionUpdatedEvent.model_validate(events[1]).session
    assert events[0]["type"] == "transcription_session.created" and transcripts(events) == ["ab Cab"]
    assert (updated.input_audio_format, updated.turn_detection) == ("g711_ulaw", None)


def test_livekits_plugin_gets_whole_turns_and_uploads(served):
    import aiohttp
    from livekit import rtc
    from livekit.agents import stt
    from livekit.plugins.openai import STT

    def frame(samples):
        return rtc.AudioFrame(pcm(samples), 24000, 1, len(samples))

    async def talk():
        options = {"base_url": f"{served.url}/v1", "api_key": KEY, "model": "gpt-transcribe", "keywords": ["GPT-4"]}
        heard = [(await STT(**options).recognize(frame(say("ab cab", 24000)))).alternatives[0].text]
        async with aiohttp.ClientSession() as http:
            plugin = STT(**options, use_realtime=True)
            plugin._session = http  # an agent's job would lend it one
            stream, samples = plugin.stream(), say(TEXT + " ", 24000)
            stream.push_frame(frame(samples[:48000]))
            async for event in stream:
                if event.type == stt.SpeechEventType.START_OF_SPEECH:
                    plugin.update_options(keywords=["C++", "CbA"])
                    await asyncio.sleep(0.1)
                    stream.push_frame(frame(np.concatenate([samples[48000:], quiet(0.6, 24000)])))
                elif event.type == stt.SpeechEventType.FINAL_TRANSCRIPT:
                    await stream.aclose()
                    return [*heard, event.alternatives[0].text[: len(TEXT)]]

    assert asyncio.run(asyncio.wait_for(talk(), 60)) == ["ab cab", TEXT.replace("cba", "CbA")]


def test_a_model_is_found_by_any_name_and_log_probabilities_are_those_of_its_words(client, model):
    assert client.models.retrieve("maker/any").id == "maker/any"
    answer = client.audio.transcriptions.create(model="m", file=(data := audio(say("ab cab"))), include=["logprobs"])
    assert [each.token for each in answer.logprobs] == ["ab", " cab"]
    expected = [math.log(word.confidence) for word in model.words(data)]
    assert [each.logprob for each in answer.logprobs] == pytest.approx(expected, abs=1e-3)


def test_only_a_named_origin_may_call_from_a_browser(model):
    with running(model, origins=[checked_origin("HTTPS://App.invalid:443/")]) as served:
        for origin, status in (("https://app.invalid", 200), ("https://other.invalid", 403)):
            asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
            before = served.http.options(PATH, headers=asking | {"Access-Control-Request-Headers": "authorization"})
            answer = served.http.post(PATH, files={"file": audio(say("ab"))}, headers={"Origin": origin})
            allowed = {each.headers.get("access-control-allow-origin") for each in (before, answer)}
            assert (answer.status_code, allowed) == (status, {origin if status == 200 else None})
    with pytest.raises(InputError, match="name one site"):
        checked_origin("*")


def test_diarized_json_gives_turns_under_letters_or_known_names(tmp_path):
    said = converse(tmp_path / "a.wav", ["Ana", "Bo"] * 2)
    converse(tmp_path / "bo.wav", ["Bo"], seed=1)
    sample = soxr.resample(soundfile.read(tmp_path / "bo.wav")[0], RATE, 48000)
    reference = f"data:audio/wav;base64,{base64.b64encode(audio(sample, 48000)).decode()}"
    with running(Scripted(said)) as served:
        client = openai.OpenAI(base_url=f"{served.url}/v1", api_key="none", max_retries=0)

        def create(**options):
            options |= {"response_format": "diarized_json", "chunking_strategy": "auto"}
            return client.audio.transcriptions.create(model="m", file=tmp_path / "a.wav", **options)

        answer = TranscriptionDiarized.model_validate(create().to_dict())
        assert [turn.speaker for turn in answer.segments] == list("ABAB") and answer.segments[-1].end == said[-1].end
        assert " ".join(turn.text for turn in answer.segments).lower() == answer.text
        events = list(create(known_speaker_names=["A"], known_speaker_references=[reference], stream=True))
        assert [event.speaker for event in events[:-1]] == list("BABA") and events[-1].text == answer.text
        for references in ([f"{served.url}/a.wav"], ["data:audio/wav;base64,a"], [reference[:30]], []):
            fields = {"known_speaker_names": "Bo", "known_speaker_references": references}
            refusal = post(served, audio(say("ab")), response_format="diarized_json", **fields)
            assert (refusal.status_code, refusal.json()["error"]["param"]) == (400, "known_speaker_references")
