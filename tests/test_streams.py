"""Audio as it arrives: `Recognizer.stream`, and `transcribe MODEL -`."""

import io
import json
import os
import signal
import sys
import threading
import time
from importlib import resources
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from media import encode
from pretrained_support import save_tiny_model
from rapidfuzz.distance import Levenshtein
from support import say

from speech_da import InputError
from speech_da.audio.arrays import Pieces, samples_of
from speech_da.audio.voice_activity import stretches_of_speech
from speech_da.inference import Recognizer, Stream
from speech_da.manifest import Utterance
from speech_da.text.transcript import Word, text_of

RATE = 16000
WORDS = ["".join(np.random.default_rng(seed).permutation(list("abc"))[: 2 + seed % 2]) for seed in range(36)]
TEXT = " ".join(WORDS)


@pytest.fixture(scope="module")
def model(trained):
    return Recognizer.load(trained, vad=False)


@pytest.fixture(scope="module")
def speech():
    """Two sentences, with silence around them."""
    path = resources.files("speech_da.export") / "speech/sense-and-sensibility-0880.flac"
    sentence, silence = soundfile.read(path, dtype="float32")[0], np.zeros(2 * RATE, np.float32)
    return np.concatenate([silence, sentence, silence, sentence, silence])


def fed(stream, samples, size):
    pieces = [samples[start : start + size] for start in range(0, len(samples), size)]
    return [word for piece in pieces for word in stream.feed(piece)] + stream.finish()


def scripted(script, seed=0, delay=None):
    """A stream whose audio is a clock, and whose model knows the script, but moves words by up to two frames."""
    random = np.random.default_rng(seed)

    def hear(samples, context):
        start, seconds = round(float(samples[0]) * 1000 / 0.48) * 0.48, len(samples) / RATE
        shift = random.integers(-2, 3) * 0.08 - start
        heard = [Word(w.text, max(context, w.start + shift), w.end + shift, w.confidence) for w in script]
        return [word for word in heard if word.end > context and word.start < seconds]

    return Stream(hear, RATE, delay, None, False, 0)


def clock(start, end):
    return np.arange(round(start * RATE), round(end * RATE)) / RATE / 1000


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(0.5, 8))
def test_a_word_that_moves_between_windows_is_neither_lost_nor_repeated(seed, delay):
    starts = 0.3 + np.cumsum(np.random.default_rng(seed).choice([0.08, 0.16, 0.4, 1.5], 40))
    script = [
        Word(f"w{number}", start, start + 0.08, 1.0 if number % 3 else 0.5) for number, start in enumerate(starts)
    ]
    words = fed(scripted(script, seed, delay), clock(0, starts[-1] + 1), RATE)
    assert text_of(words) == text_of(script) and all(a.start <= a.end <= b.start for a, b in pairwise(words))


@pytest.mark.parametrize("delay", [1, 3])
def test_half_of_the_words_are_final_within_the_delay(delay):
    script = [Word(f"w{number}", 1 + number * 0.37, 1.2 + number * 0.37, 1.0) for number in range(50)]
    stream = scripted(script, delay=delay)
    waits = [(n + 1) / 20 - word.end for n in range(600) for word in stream.feed(clock(n / 20, (n + 1) / 20))]
    assert len(waits) == 50 and np.median(waits) == pytest.approx(delay, abs=0.2)


def test_a_doubted_word_waits_three_times_as_long():
    def wait(confidence):
        stream = scripted([Word("a", 1.3, 1.4, confidence), Word("b", 1.6, 1.7, 1.0)])
        return next(n / 10 for n in range(1, 60) if stream.feed(clock((n - 1) / 10, n / 10))) - 1.4

    assert (wait(0.9), wait(0.5)) == (pytest.approx(1, abs=0.6), pytest.approx(3, abs=0.6))


def test_a_stream_holds_only_a_window_however_long_it_runs():
    stream = Stream(lambda *_: [Word("a", 3, 3.1, 1)], RATE, None, None, False, 40)
    for _ in range(60):
        stream.feed(np.zeros(5 * RATE))
    assert len(stream._audio) < 7 * RATE and stream._audio.base is None


def test_words_come_early_with_their_times_and_the_rest_on_request(model):
    samples, stream = say(TEXT, 8000), model.stream(sample_rate=8000)
    early = stream.feed(samples[: 5 * 8000])
    so_far = [word.text for word in early + stream.unsettled()]
    assert 3 < early[-1].end < 4.5 and len(so_far) > len(early) + 1 and so_far[:-1] == WORDS[: len(so_far) - 1]
    words = early + stream.feed(samples[5 * 8000 :]) + stream.finish()
    assert text_of(words) == TEXT and stream.unsettled() == stream.finish() == []
    starts = 0.1 * np.cumsum([0, *(len(word) + 1 for word in WORDS[:-1])])
    np.testing.assert_allclose([word.start for word in words], starts, atol=0.1)
    with pytest.raises(InputError, match="is finished"):
        stream.feed(samples)


def test_the_sizes_and_forms_of_the_pieces_do_not_matter(model):
    samples = (say(TEXT[:75], 44100) * 32768).astype(np.int16)
    whole = fed(model.stream(44100), samples, len(samples))
    assert text_of(whole) == TEXT[:75].strip()
    assert fed(model.stream(44100), samples.tobytes(), 1001) == whole
    assert fed(model.stream(44100), np.stack([samples, samples], axis=1), len(samples) - 1) == whole


@settings(max_examples=20)
@given(st.sampled_from([8000, 16000, 44100]), st.lists(st.integers(3, 9000), min_size=1, max_size=20))
def test_pieces_are_resampled_as_the_whole_is(rate, cuts):
    call = np.random.default_rng(0).normal(0, 0.1, (2, 9000))
    at_once, in_pieces = Pieces(rate, 1), Pieces(rate, 1)
    whole = np.concatenate([at_once.convert(call), at_once.rest()])
    parts = [in_pieces.convert(piece) for piece in np.split(call, sorted(cuts), axis=1)]
    np.testing.assert_array_equal(np.concatenate([*parts, in_pieces.rest()]), whole)
    np.testing.assert_allclose(whole, samples_of(call, rate, 1, "call"), atol=1e-6)


def test_text_without_spaces_is_not_lost_as_the_window_moves(model):
    text = "".join(["abc", "bac"] * 25).replace("cb", "cab")
    words = fed(model.stream(), say(text), RATE)
    written = "".join(word.text for word in words)
    assert len(words) > 2 and Levenshtein.distance(written, text) < len(words)  # a cut may double a letter


def test_hot_words_are_spelled_as_given(trained):
    model = Recognizer.load(trained, vad=False)
    model.use_hot_words("CaB")
    assert "cab" in WORDS[:20]
    text = " ".join(WORDS[:20])
    assert text_of(fed(model.stream(), say(text), RATE)) == text.replace("cab", "CaB")


def test_only_speech_is_heard_and_a_pause_makes_all_final(speech, tmp_path):
    soundfile.write(tmp_path / "a.wav", speech, RATE, "FLOAT")
    stretches = list(stretches_of_speech(Utterance(str(tmp_path / "a.wav"), len(speech) / RATE)))

    def hear(samples, _):  # a word as long as its window is never final by itself
        return [Word("all", 0, len(samples) / RATE, 1)]

    stream = Stream(hear, RATE, None, None, True, 40)
    words = stream.feed(speech)
    assert len(stretches) == 2 and not stream.in_speech and stream.finish() == []
    expected = [(each.offset, each.offset + each.duration) for each in stretches]
    np.testing.assert_allclose([(word.start, word.end) for word in words], expected, atol=1e-3)
    assert fed(Stream(hear, RATE, None, None, True, 40), speech, 777) == words


def test_a_short_stream_in_which_no_speech_is_detected_is_heard_as_a_clip(trained):
    assert text_of(fed(Recognizer.load(trained).stream(), say("ab ca"), 1000)) == "ab ca"
    assert fed(Recognizer.load(trained, vad=True).stream(), say("ab ca"), 1000) == []


@pytest.mark.parametrize("kind", ["wav2vec2", "w2v-bert", "granite", "parakeet", "lasr"])
def test_every_family_streams(tmp_path, speech, kind):
    model, samples = Recognizer.load(save_tiny_model(tmp_path, kind), vad=False), speech[2 * RATE : 9 * RATE + 7]
    words = fed(model.stream(delay=3), samples, len(samples))
    assert words and words == fed(model.stream(delay=3), samples, 5000) and words[-1].end <= 7.001
    assert fed(model.stream(delay=8), samples[: 3 * RATE], 5000) == model.words(samples[: 3 * RATE], sample_rate=RATE)
    assert all(len(text_of(fed(model.stream(), samples[:size], 100))) < 20 for size in (0, 1, 600))


def test_mistakes_are_named(model):
    with pytest.raises(InputError, match=r"from 0\.5 to 8"):
        model.stream(delay=0)
    for piece, message in ((b"RIFF....WAVE", "header"), ("a.wav", "type str"), (np.array([np.inf]), "not finite")):
        with pytest.raises(InputError, match=message):
            model.stream().feed(piece)


@pytest.fixture
def piped(cli, trained, monkeypatch):
    def run(data, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        status, out, err = cli("transcribe", trained, "-", "--no-vad", "--delay", "3", *arguments)
        assert status == 0, err
        return out

    return run


def test_a_pipe_is_captioned_in_every_format(piped, tmp_path):
    flac = encode(tmp_path / "a.flac", say(TEXT), RATE, "flac").read_bytes()
    raw = (say(TEXT, 8000) * 32768).astype("<i2").tobytes()
    assert piped(flac) == piped(raw, "--sample-rate", "8000") == f"{TEXT}\n"
    mp3 = encode(tmp_path / "a.mp3", say(TEXT[:20]), RATE, "libmp3lame").read_bytes()
    assert piped(mp3).split()[1:5] == WORDS[1:5]
    rows = list(map(json.loads, piped(flac, "--format", "json").splitlines()))
    assert len(rows) > 3 and [word["text"] for row in rows for word in row["words"]] == WORDS
    cues = [cue.split("\n") for cue in piped(flac, "--format", "srt").strip().split("\n\n")]
    assert [int(cue[0]) for cue in cues] == list(range(1, len(cues) + 1))
    assert " ".join(line for cue in cues for line in cue[2:]) == TEXT
    call = encode(tmp_path / "b.wav", np.stack([say("ab ca"), say("c bac")], axis=1), RATE, "pcm_s16le").read_bytes()
    assert piped(call, "--channel", "each") == "channel 0: ab ca\nchannel 1: c bac\n"
    vtt = piped(call, "--channel", "each", "--format", "vtt")
    assert vtt.count("WEBVTT") == 1 and "<v channel 1>c bac" in vtt


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signal to send")
def test_captions_appear_while_the_pipe_is_open_and_ctrl_c_keeps_the_last_words(cli, trained, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores SIGINT
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    text, printed = " ".join(WORDS[:7]), io.StringIO()
    soundfile.write(file := io.BytesIO(), say(text), RATE, format="WAV")
    reading, writing = os.pipe()
    os.write(writing, file.getvalue()[:40] + b"\xff" * 4)  # the length that a recorder does not know yet
    early = []

    def speak():
        os.write(writing, file.getvalue()[44:])
        deadline = time.monotonic() + 30
        while not printed.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        early.append(printed.getvalue())
        os.kill(os.getpid(), signal.SIGINT)

    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys, "stdout", printed)
        (thread := threading.Thread(target=speak)).start()
        status, _, err = cli("transcribe", trained, "-", "--no-vad")
        thread.join()
        os.close(writing)
    assert (status, printed.getvalue()) == (0, f"{text}\n"), err
    assert early[0] and len(early[0]) < len(text)
