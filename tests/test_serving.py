"""`speech-da serve`, through the official OpenAI client and a browser. Every address here is the test's own."""

import base64
import io
import json
import logging
import os
import re
import shutil
import signal
import socket
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib import resources
from itertools import product
from types import SimpleNamespace
from unittest.mock import MagicMock

import httpx
import numpy as np
import openai
import pytest
import soundfile
from media import encode
from openai.types.audio import TranscriptionVerbose
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from support import say
from test_accent_adapters import with_random_adapters
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from speech_da.audio.ffmpeg import FFmpegReader
from speech_da.inference import Recognizer
from speech_da.inference.whisper import WhisperTranscriber
from speech_da.serving import address, realtime, transcriptions
from speech_da.serving.prompts import listed_in
from speech_da.serving.server import Server
from speech_da.serving.service import Service
from speech_da.serving.settings import Settings
from speech_da.text.subtitles import as_srt, as_vtt
from speech_da.unfinished import MARK

RATE, KEY, PATH = 16000, "s3cret/(key)=", "/v1/audio/transcriptions"
TEXT = "ab ca bac cb abc ba cab ac bca ab cba"
COMPLETED = "conversation.item.input_audio_transcription.completed"


def audio(samples, rate=RATE, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, **{"format": "WAV", **options})
    return file.getvalue()


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def running(model, **settings):
    chosen = Settings(**settings)
    with address.listen("127.0.0.1", 0, chosen) as listener, closing(Service(model, chosen)) as service:
        server, url = Server(service), address.url_of(listener)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        key = settings.get("api_key", "none")
        try:
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=60, **PLAIN) as http:
                yield SimpleNamespace(url=url, http=http, service=service, port=listener.getsockname()[1])
        finally:
            server.should_exit = True
            thread.join()


PLAIN = {"trust_env": False, "verify": False}  # no proxy, and no time spent on loading certificates


@pytest.fixture(scope="module", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def model(trained):
    return Recognizer.load(trained, vad=False)


@pytest.fixture(scope="module")
def served(model):
    with running(model, api_key=KEY, max_megabytes=1, max_minutes=1, max_requests=16, max_streams=2) as served:
        yield served


@pytest.fixture(scope="module")
def client(served):
    return openai.OpenAI(base_url=f"{served.url}/v1", api_key=KEY, max_retries=0)


def post(served, data, name="a.wav", **fields):
    return served.http.post(PATH, files={"file": (name, data)}, data=fields)


def begun(port, data, sent=None):
    """A connection that has sent only `sent` bytes of an upload, and the rest of them."""
    request = httpx.Request("POST", "http://127.0.0.1", files={"file": data})
    lines = [f"POST {PATH} HTTP/1.1", f"Authorization: Bearer {KEY}", *map(": ".join, request.headers.items())]
    connection, body = socket.create_connection(("127.0.0.1", port), 30), request.read()
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body[:sent])
    return connection, body[sent:]


def live(url, key=KEY, **options):
    headers = {"Authorization": f"Bearer {key}"}
    return connect(url.replace("http", "ws") + "/v1/realtime", additional_headers=headers, **options)


def append(data):
    return {"type": "input_audio_buffer.append", "audio": base64.b64encode(data).decode()}


def test_every_format_through_the_official_client(client, model):
    data = audio(say(TEXT))
    words = model.words(data)

    def create(**options):
        return client.audio.transcriptions.create(model="whisper-1", file=("a.wav", data), **options)

    assert create().text == create(response_format="text", language="en", temperature=0).strip() == TEXT
    assert (create(response_format="srt"), create(response_format="vtt")) == tuple(
        write(words, within=(0, len(say(TEXT)) / RATE)) for write in (as_srt, as_vtt)
    )
    verbose = create(response_format="verbose_json", timestamp_granularities=["word", "segment"])
    TranscriptionVerbose.model_validate(verbose.to_dict())
    assert [(w.word, w.start, w.end) for w in verbose.words] == [(w.text, w.start, w.end) for w in words]
    assert "".join(segment.text for segment in verbose.segments).strip() == TEXT and verbose.duration == 3.7
    assert (verbose.segments[0].start, verbose.segments[-1].end) == (words[0].start, words[-1].end)
    assert create(response_format="verbose_json").words is None
    assert [event.to_dict().get("text") for event in create(stream=True)] == [None, TEXT]
    assert [each.id for each in client.models.list()] == ["speech-da"]
    with pytest.raises(openai.BadRequestError) as refused:
        create(response_format="docx")
    assert (refused.value.param, refused.value.type) == ("response_format", "invalid_request_error")


def test_a_requests_hot_words_are_its_own(served, client):
    data = audio(say("ab cab bac"))
    create = client.audio.transcriptions.create
    assert create(model="m", file=data, keywords=["CaB"]).text == "ab CaB bac"
    assert create(model="m", file=data, prompt="Names: BAC, Ω.").text == "ab cab BAC"
    assert create(model="m", file=data, prompt="Cab, ab ba ca cb ac.\nBac. Ab.").text == "ab cab bac"
    assert post(served, data, hot_words="Cab, Bac").json()["text"] == "ab Cab Bac"
    assert create(model="m", file=data).text == "ab cab bac"
    assert post(served, data, hotwords="Cab Bac").json()["text"] == "ab Cab Bac"
    assert post(served, data, keywords=["GPT-4", "Cab", "Ω", "a" * 101]).json()["text"] == "ab Cab bac"
    assert post(served, data, keywords=["ab"] * 1001).json()["error"]["param"] == "keywords"


@pytest.mark.parametrize(
    ("prompt", "entries"),
    [
        ("Xiaoming", "Xiaoming"),
        ("U.S. Steel, J. Osei", "U.S. Steel|J. Osei"),
        ("Metformin, warfarin; Dr. Osei\r\nNode.js", "Metformin|warfarin|Dr. Osei|Node.js"),
        ("Kraków, iPhone, New York Times.", "Kraków|iPhone|New York Times"),
        ("metformin, warfarin.", "metformin|warfarin"),
        ("Glossary: Xiaoming.", "Xiaoming"),
        ("The callers on this line ask about these drugs: Ozempic, warfarin", "Ozempic|warfarin"),
        ("This is a call about a loan.\nXiaoming\nOsei", "Xiaoming|Osei"),
        ("Osei, Royal College of General Practitioners, Leeds", "Osei|Leeds"),
        ("Meanwhile.", ""),
        ("No. Thank you", ""),
        ("Hmm... Indeed", ""),
        ("Nein, danke.", ""),
        ("Sorry, Osei?", ""),
        ("Yes. I see. No.", ""),
        ("Right, we had better start on the figures. Thanks, Bill. Nonetheless, we", ""),
        ("Anyway, it had rained all day\nand so\nBill left", ""),
        ("well, it had rained all day, so", ""),
        ("Doctor: Hello.\nPatient: Morning, Doctor.\nDoctor: Indeed", ""),
        ('"Stop, Bill."', ""),
        (" , :", ""),
    ],
)
def test_a_prompts_lists_are_hot_words_and_its_prose_is_not(prompt, entries):
    assert "|".join(listed_in(prompt)) == entries


def test_accents_and_the_services_hot_words(trained, model):
    own, data = Recognizer(with_random_adapters(trained), model.head, vad=False), audio(say(TEXT))
    with running(own, accent="CN") as served, ThreadPoolExecutor(4) as pool:
        heard = pool.map(lambda accent: post(served, data, accent=accent).json()["text"], ["", "IN"] * 4)
        expected = [own.transcribe(data, "CN"), own.transcribe(data, "IN")]
        assert list(heard) == expected * 4 and expected[0] != expected[1]
    (own := Recognizer(model.encoder, model.head)).use_hot_words("Cab")
    with running(own) as served:
        assert post(served, audio(say("ab cab bac")), keywords="BAC").json()["text"] == "ab Cab BAC"


def test_whisper_is_not_left_to_translate_another_language(monkeypatch):
    monkeypatch.setattr("speech_da.inference.whisper.Whisper", lambda *_: SimpleNamespace(words=lambda *_, **__: [[]]))
    assert WhisperTranscriber("maker/whisper", "cpu", False, False).language == "en"
    with running(WhisperTranscriber("maker/whisper@v1:de", "cpu", False, False)) as served:
        answers = [post(served, audio(say("ab")), language=code) for code in ("", "de", "DE-at", "en")]
        answers += [post(served, audio(say("ab")), **{field: "Cab, Bac"}) for field in ("prompt", "keywords")]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 400, 200, 200]


@pytest.mark.parametrize("name", ["", "best.ckpt", "last.ckpt"])
def test_an_unfinished_run_is_refused_before_the_port_is_taken(cli, trained, tmp_path, monkeypatch, name):
    (shutil.copytree(trained, tmp_path / "run") / MARK).touch()
    monkeypatch.setattr(address, "listen", lambda *_: pytest.fail("It listened."))
    status, _, err = cli("serve", tmp_path / "run" / name, "--port", "0")
    assert status == 2 and "has not finished" in err


def statuses_under(served, host, origin=None):
    """Of each route. The names are only headers: every connection goes to the test's own port."""
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    answers = [served.http.get(path, headers=headers) for path in ("/", "/health", "/v1/models")]
    answers.append(served.http.post(PATH, files={"file": audio(say("ab"))}, headers=headers))
    with socket.create_connection(("127.0.0.1", served.port), 30) as connection:
        headers |= {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        headers |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Authorization": served.http.headers["Authorization"]}
        connection.sendall(
            "\r\n".join(["GET /v1/realtime HTTP/1.1", *map(": ".join, headers.items()), "", ""]).encode()
        )
        return {int(connection.recv(12)[-3:]), *(answer.status_code for answer in answers)}


def test_without_a_key_only_this_machines_names_and_pages_get_in(model, served):
    with running(model) as local, running(model, allow_anyone=True) as public:
        for host in ("localhost", "LocalHost:9", "127.0.0.1:8000", "[::1]:8000"):
            assert statuses_under(local, host) == statuses_under(local, host, f"http://{host}") == {101, 200}
        for host in ("other.invalid:8000", "localhost.other.invalid", "127.0.0.1.other.invalid", "0.0.0.0"):
            assert statuses_under(local, host) == statuses_under(local, host, f"http://{host}") == {403}
        for origin in ("http://other.invalid", "http://localhost:9", "null"):
            assert statuses_under(local, "localhost", origin) == statuses_under(public, "localhost", origin) == {403}
        assert statuses_under(public, "own.invalid", "https://own.invalid") == {101, 200}
    assert statuses_under(served, "own.invalid", "https://other.invalid") == {101, 200}


def test_bad_requests_get_openais_error_bodies(served):
    data, post_form = audio(say("ab")), served.http.post
    form = {"content-type": "multipart/form-data; boundary=x"}
    for response, status, message in (
        (post(served, b"not audio"), 400, "file: cannot be decoded"),
        (post(served, b""), 400, "is empty"),
        (post(served, data[:2000]), 400, "truncated"),
        (post(served, data, channel="1"), 400, "has no channel 1"),
        (post_form(PATH, files={"file": (None, "a.wav")}), 400, "No path or address is opened"),
        (post_form(PATH, json={"file": "a.wav"}), 400, "multipart/form-data"),
        (post_form(PATH, content=b"damaged", headers=form), 400, "multipart"),
        (post_form(PATH, files={"file": data}, headers={"Authorization": "Bearer wrong"}), 401, "API key"),
        (served.http.get("/v1/audio/speech"), 404, "Not Found"),
        (post(served, bytes(2**20)), 413, "1 MB"),
        (post_form(PATH, content=iter([begun_part(), bytes(2**20)]), headers=form), 413, "1 MB"),
        (post(served, audio(np.zeros((100, 8)), 96000)), 413, "8 channels"),
    ):
        error = response.json()["error"]
        assert (response.status_code, set(error)) == (status, {"message", "type", "param", "code"}), error
        assert message in error["message"] and not re.search("speech-da-|/proc/", error["message"])
    assert served.http.get("/health", headers={"Authorization": ""}).json() == {"status": "ok"}


def test_a_refusal_reaches_a_client_that_sends_everything_before_it_reads(served):
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "multipart/form-data; boundary=x"}
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.urlopen(urllib.request.Request(served.url + PATH, bytes(20 * 2**20), headers), timeout=30)


def begun_part():
    return b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'


def test_a_small_file_of_hours_is_refused_without_being_decoded_to_its_end(served, tmp_path, monkeypatch):
    decoded, seconds = FFmpegReader._decoded, []

    def counted(*arguments):
        for piece in decoded(*arguments):
            seconds.append(piece.seconds)
            yield piece

    monkeypatch.setattr(FFmpegReader, "_decoded", counted)
    stated = audio(np.zeros(3 * 3600 * 10), 10, format="FLAC")
    unstated = encode(tmp_path / "a.aac", np.zeros(8 * 8000), 8000, "aac", "adts").read_bytes() * 450
    for data in (stated, unstated):
        response = post(served, data)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "audio_too_long")
    assert 60 < sum(seconds) < 61


def test_an_uploaded_playlist_opens_no_file_and_no_address(served, tmp_path):
    target = encode(tmp_path / "b.aac", say("ab ca"), RATE, "aac", "adts")
    playlists = {
        "a.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n",
        "a.ffconcat": "ffconcat version 1.0\nfile {}\n",
        "a.mpd": '<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" '
        'type="static"><Period><AdaptationSet mimeType="audio/mp4"><Representation id="1" bandwidth="1">'
        "<BaseURL>{}</BaseURL></Representation></AdaptationSet></Period></MPD>",
    }
    with socket.create_server(("127.0.0.1", 0)) as own:
        places = [target, target.as_uri(), f"http://127.0.0.1:{own.getsockname()[1]}/b.aac"]
        for (name, text), place in product(playlists.items(), places):
            assert "cannot be decoded" in post(served, text.format(place).encode(), name).json()["error"]["message"]
        assert post(served, b"not audio", str(target)).status_code == 400
        own.setblocking(False)
        with pytest.raises(BlockingIOError):
            own.accept()


def test_a_full_queue_refuses_at_once_and_a_stalled_upload_gives_up_its_place(served, monkeypatch):
    data = audio(say("ab"))
    held = [begun(served.port, data, 100)[0] for _ in range(16)]
    until(lambda: served.service.in_hand["requests"] == 16)
    response = post(served, data)
    assert (response.status_code, response.headers["retry-after"]) == (429, "1")
    for connection in held:
        connection.close()
    until(lambda: not served.service.in_hand["requests"])
    monkeypatch.setattr(transcriptions, "STALL_SECONDS", 0.05)
    with begun(served.port, data, 100)[0] as stalled:
        assert stalled.recv(12) == b"HTTP/1.1 408"


def test_fifty_clients_get_their_own_answers_among_bad_ones_and_nothing_said_is_logged(served, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("speech_da"), "propagate", True)
    caplog.set_level(logging.INFO, "speech_da")
    texts = [" ".join(words) for words in product(["abc", "bac", "cab", "bca", "cba"], repeat=3)]

    def visit(number):
        data = audio(say(texts[number]))
        if number % 5 == 0:
            return begun(served.port, data, 500 if number % 2 else None)[0].close()
        response = post(served, data[:1000] if number % 5 == 1 else data)
        if response.status_code != 429:
            assert response.json().get("text") == (None if number % 5 == 1 else texts[number])
        return response.status_code

    with ThreadPoolExecutor(50) as pool:
        statuses = set(pool.map(visit, range(len(texts))))
    until(lambda: not served.service.in_hand["requests"])
    assert {200, 400} <= statuses <= {200, 400, 429, None}
    assert "status 200" in caplog.text and not any(text in caplog.text for text in texts)
    assert "failed" not in caplog.text


@pytest.mark.parametrize("kind", ["audio/pcm", "audio/pcmu"])
def test_live_captions_through_the_official_client(client, kind):
    data = pcm(say(TEXT, 24000)) if kind == "audio/pcm" else audio(say(TEXT, 8000), 8000, format="RAW", subtype="ULAW")
    hints = {"model": "any", "keywords": ["CaB"], "prompt": "Abc, ba cb. Bca?", "delay": "low"}
    settings = {"format": {"type": kind}, "transcription": hints, "turn_detection": None}
    with client.realtime.connect(model="any") as connection:
        connection.session.update(session={"type": "transcription", "audio": {"input": settings}})
        for start in range(0, len(data), 4801):
            connection.send(append(data[start : start + 4801]))
        events = [connection.recv()]
        while not getattr(events[-1], "delta", None):  # words come before the audio is committed
            events.append(connection.recv())
        connection.input_audio_buffer.commit()
        while events[-1].type != COMPLETED:
            events.append(connection.recv())
    for event in events:
        TypeAdapter(RealtimeServerEvent).validate_python(event.to_dict())
    assert [event.type for event in events[:2]] == ["session.created", "session.updated"]
    deltas = [event for event in events if event.type.endswith(".delta")]
    assert "".join(event.delta for event in deltas) == events[-1].transcript == TEXT.replace("cab", "CaB")
    assert deltas[0].unsettled and deltas[-1].words[-1]["start"] == pytest.approx(3.4, abs=0.1)


def test_a_pause_ends_a_turn(model):
    path = resources.files("speech_da.export") / "speech/sense-and-sensibility-0880.flac"
    turn = np.concatenate([soundfile.read(path)[0], np.zeros(2 * RATE)])
    settings = {"type": "transcription", "audio": {"input": {"format": {"rate": RATE}}}}
    with running(Recognizer(model.encoder, model.head)) as served, live(served.url) as connection:
        connection.send(json.dumps({"type": "session.update", "session": settings}))
        connection.send(json.dumps(append(pcm(np.tile(turn, 2)))))
        events = []
        while len(events) < 10:
            events += [event for event in [json.loads(connection.recv(30))] if "delta" not in event]
    kinds = ["speech_started", "speech_stopped", "committed", "completed"]
    assert [event["type"].rpartition(".")[2] for event in events[2:]] == kinds * 2
    assert events[8]["previous_item_id"] == events[5]["item_id"] != events[9]["item_id"]


def test_streams_are_limited_and_survive_bad_messages(served, monkeypatch):
    until(lambda: not served.service.in_hand["streams"])
    with live(served.url) as first, live(served.url):
        for key, status in (("wrong", 401), (KEY, 429)):
            with pytest.raises(InvalidStatus, match=str(status)), live(served.url, key):
                pass
        first.recv(30)
        update = {"type": "session.update", "session": {"type": "transcription"}}
        for message in (
            *("{", "[]", b"\xff\x00", '{"type": "response.create"}', '{"type": "input_audio_buffer.commit"}'),
            *(json.dumps(append(b"") | {"audio": audio}) for audio in ("a", None)),
            *(
                json.dumps(update | {"session": update["session"] | {"audio": {"input": settings}}})
                for settings in ({"format": {"rate": 1}}, {"transcription": {"delay": 99}})
            ),
        ):
            first.send(message)
            assert json.loads(first.recv(30))["error"]["type"] == "invalid_request_error"
        monkeypatch.setattr(realtime, "IDLE_SECONDS", 0.2)
        first.send(json.dumps(append(pcm(say("ab ca", 24000)))))
        assert json.loads(list(first)[-1])["transcript"] == "ab ca" and "Nothing was sent" in first.close_reason
    until(lambda: not served.service.in_hand["streams"])


def test_mistakes_are_reported_before_a_model_loads(cli, trained, served, monkeypatch):
    monkeypatch.setattr(Recognizer, "load", lambda *_, **__: pytest.fail("The model was loaded."))
    for arguments, message in (
        (["--port", served.port], "is in use"),
        (["--host", ""], "not an address"),
        (["--lm", "absent.arpa"], "absent.arpa"),
        (["--hot-words", "absent.txt"], "absent.txt"),
        (["--delay", "60"], "from 0.5 to 8"),
    ):
        status, _, err = cli("serve", trained, "--port", "0", *arguments)
        assert status == 2 and message in err


@pytest.mark.parametrize(
    ("host", "key", "flags", "starts"),
    [
        ("::1", "", [], True),
        ("0.0.0.0", "", [], False),
        ("::", " ", [], False),
        ("0.0.0.0", KEY, [], True),
        ("0.0.0.0", "", ["--allow-anyone"], True),
    ],
)
def test_a_network_needs_a_key_or_the_flag(cli, trained, monkeypatch, host, key, flags, starts):
    unbound, started = MagicMock(**{"getsockname.return_value": (host, 1)}), []
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: unbound)
    monkeypatch.setattr("speech_da.serving.server.run", lambda *given: started.append(given))
    monkeypatch.setenv("SPEECH_DA_API_KEY", key)
    status, _, err = cli("serve", trained, "--host", host, *flags)
    assert (status, bool(started), "--allow-anyone" in err) == ((0, True, False) if starts else (2, False, True))


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signal to send")
def test_sigterm_finishes_the_upload_and_the_stream_in_hand(cli, trained, monkeypatch):
    monkeypatch.setenv("SPEECH_DA_API_KEY", KEY)
    monkeypatch.setattr(sys, "stdout", printed := io.StringIO())

    def use():
        until(lambda: printed.getvalue().endswith("\n"))
        url = printed.getvalue().split()[-1]
        upload, rest = begun(int(url.rpartition(":")[2]), audio(say("c bac")), 100)
        with upload, live(url) as stream:
            try:
                stream.send(json.dumps(append(pcm(say("ab ca", 24000)))))
                stream.ping().wait(30)
                unkeyed = httpx.get(f"{url}/v1/models", **PLAIN).status_code
            finally:
                os.kill(os.getpid(), signal.SIGTERM)
            events = []
            with pytest.raises(ConnectionClosed, match="1012"):
                events.extend(map(json.loads, stream))
            health = httpx.get(f"{url}/health", **PLAIN).status_code
            upload.sendall(rest)
            return url, unkeyed, health, events[-1]["transcript"], upload.makefile().read()

    with ThreadPoolExecutor(1) as pool:
        used = pool.submit(use)
        status, _, err = cli("serve", trained, "--port", "0", "--no-vad", "--device", "cpu")
    url, *seen, answer = used.result()
    assert (status, seen) == (0, [401, 503, "ab ca"]) and '"text":"c bac"' in answer, err
    assert url.startswith("http://127.0.0.1:")
