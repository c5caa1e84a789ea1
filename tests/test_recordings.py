"""Long recordings, word times, subtitles, folders and channels."""

import json
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch
from adapt_support import clips_for, request_for
from hypothesis import given
from hypothesis import strategies as st
from support import say, write_rows

import speech_da
from speech_da.adaptation.inputs import read_given, read_recordings
from speech_da.audio import voice_activity
from speech_da.audio.clips import read_clip, seekable
from speech_da.audio.identity import Speech
from speech_da.audio.voice_activity import stretches_of_speech
from speech_da.data_prep.corpora.espeak import speak
from speech_da.decoding.words import timed_words
from speech_da.inference import Recognizer
from speech_da.inference.windows import LONG, SHORT, joined, windows_of
from speech_da.manifest import Utterance
from speech_da.text import Vocabulary
from speech_da.text.paragraphs import as_turns
from speech_da.text.subtitles import as_srt, as_vtt
from speech_da.text.transcript import Word

RATE = 16000
ABC = Vocabulary(("A", " ", "B", "<unk>", ""), blank=4)


def frames(path, sureness=None):
    """Log probabilities that favour `path`, in which _ is a blank and ? is <unk>."""
    sureness = torch.tensor(sureness or [0.9] * len(path))[:, None]
    chosen = torch.nn.functional.one_hot(torch.tensor(["A B?_".index(symbol) for symbol in path]), 5)
    return (chosen * sureness + (1 - chosen) * (1 - sureness) / 4).log()


def test_words_have_their_frames_times_and_their_least_sure_frames_confidence():
    log_probs = frames("_AA_A_ _B?_ ", [0.3, 0.9, 0.8, 0.6, 0.9, 0.3, 0.3, 0.3, 0.7, 0.9, 0.3, 0.3])
    assert list(timed_words(log_probs, ABC, None, 10, 0.02)) == [
        Word("AA", 10.02, 10.1, 0.6),
        Word("B<unk>", 10.16, 10.2, 0.7),
    ]


@given(st.floats(0.05, 4000), st.sampled_from([0.02, 0.03]), st.floats(0, 100))
def test_windows_are_short_and_keep_every_frame_once(seconds, frame, offset):
    windows = list(windows_of(Utterance("a.wav", seconds, offset), frame))
    assert [window.is_last for window in windows] == [False] * (len(windows) - 1) + [True]
    assert max(window.clip.duration for window in windows) < 25
    assert windows[0].clip.offset == pytest.approx(offset, abs=1e-3) and windows[0].kept.start == 0
    assert windows[-1].clip.offset + windows[-1].clip.duration == pytest.approx(offset + seconds, abs=1e-3)
    for one, other in pairwise(windows):
        joint = one.clip.offset + one.kept.stop * frame
        assert joint == pytest.approx(other.clip.offset + other.kept.start * frame, abs=1e-3)
        assert min(one.clip.offset + one.clip.duration - joint, joint - other.clip.offset) > 1.9


@given(
    st.integers(0, 1000), st.integers(1, 400), st.sampled_from(["AAB__ ", "AB_", "_"]), st.sampled_from([LONG, SHORT])
)
def test_joined_windows_give_the_words_of_the_whole(seed, length, symbols, size):
    whole = frames("".join(np.random.default_rng(seed).choice(list(symbols), length)))
    windows = windows_of(Utterance("a.wav", length / 2), 0.5, size)
    outputs = [(w, whole[round(2 * w.clip.offset) :][: round(2 * w.clip.duration)]) for w in windows]
    parts = list(joined(outputs, ABC, 0.5))
    assert torch.equal(torch.cat([part for _, part in parts]), whole) and max(len(part) for _, part in parts) < 80
    if all(1 in log_probs[window.kept].argmax(dim=1) for window, log_probs in outputs):  # each has a space to cut at
        words = [word for start, part in parts for word in timed_words(part, ABC, None, start, 0.5)]
        assert words == list(timed_words(whole, ABC, None, 0, 0.5))


def test_a_recording_is_transcribed_and_scored_with_the_right_times(cli, trained, tmp_path):
    random = np.random.default_rng(0)
    words = ["".join(random.permutation(list("abc"))[: random.integers(2, 4)]) for _ in range(400)]
    samples = say(" ".join(words))
    soundfile.write(tmp_path / "long.flac", samples + random.normal(0, 0.003, len(samples)), RATE)
    status, out, _ = cli("transcribe", trained, tmp_path / "long.flac", "--no-vad", "--format", "json")
    heard = json.loads(out)
    assert status == 0 and heard["text"] == " ".join(words)
    starts = 0.1 * np.cumsum([0, *(len(word) + 1 for word in words[:-1])])
    np.testing.assert_allclose([word["start"] for word in heard["words"]], starts, atol=0.1)

    row = {"audio_filepath": "long.flac", "duration": len(samples) / RATE, "text": " ".join(words)}
    first = {**row, "duration": starts[150], "text": " ".join(words[:150])}
    write_rows(tmp_path / "m.jsonl", [row, first])
    status, _, err = cli("evaluate", trained, tmp_path / "m.jsonl", "--no-vad", "--json", tmp_path / "r.json")
    results = json.loads((tmp_path / "r.json").read_text())
    assert (status, results["overall"]["wer"], results["overall"]["too_short_for_ctc"]) == (0, 0, 0), err
    assert [row["ctc_loss"] is None for row in results["utterances"]] == [True, False]


@pytest.mark.parametrize("noise", [0, 0.003])
def test_a_model_that_knows_no_pauses_does_as_well_on_a_recording_as_on_its_clips(trained, tmp_path, noise):
    random, parts, starts = np.random.default_rng(0), [], []
    texts = [" ".join("".join(random.permutation(list("abc"))[:size]) for size in (2, 3)) for _ in range(40)]
    for text in texts:
        parts += [np.zeros(round(random.uniform(0.3, 1) * RATE)), say(text)]
        starts.append(sum(map(len, parts[:-1])) / RATE)
    samples = np.concatenate(parts)
    soundfile.write(tmp_path / "long.wav", samples + random.normal(0, noise, len(samples)), RATE)
    model = Recognizer.load(trained, vad=False)
    words = model.words(tmp_path / "long.wav")
    assert [word.text for word in words] == " ".join(texts).split()
    np.testing.assert_allclose([word.start for word in words[::2]], starts, atol=0.1)
    model.encoder.hears_phrases = False
    assert model.transcribe(tmp_path / "long.wav") != " ".join(texts)


def test_a_row_of_an_hour_is_read_in_short_windows(cli, trained, tmp_path, monkeypatch):
    soundfile.write(tmp_path / "hour.wav", np.random.default_rng(0).normal(0, 0.1, 3600 * 100), 100)
    write_rows(tmp_path / "m.jsonl", [{"audio_filepath": "hour.wav", "duration": 3600, "text": "a"}])
    heard = []

    def silence(recognizer, clips):
        heard.append(sum(clip.duration for clip in clips))
        return [
            torch.full((math.ceil(clip.duration / 0.03), 29), -9.0).index_fill(1, torch.tensor(0), 0) for clip in clips
        ]

    monkeypatch.setattr(Recognizer, "_log_probs", silence)
    status, out, _ = cli("evaluate", trained, tmp_path / "m.jsonl", "--no-vad")
    assert status == 0 and "100.0" in out and max(heard) < 150 and sum(heard) > 3600


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """A minute of chords and hiss, with speech at known times on the second channel only."""
    time = np.arange(60 * RATE) / RATE
    chords = sum(0.05 * np.sin(2 * np.pi * hertz * (1 + time // 1 % 3 / 8) * time) for hertz in (262, 330, 392))
    channels, spans = np.stack([chords, chords], axis=1), []
    for start in (5, 30.5, 50):
        samples, rate = speak("please call me back about the invoice", "en-us", 150, 50)
        speech = np.trim_zeros(soxr.resample(samples / 32768, rate, RATE).round(3))
        channels[int(start * RATE) :][: len(speech), 1] = speech
        spans.append((start, start + len(speech) / RATE))
    path = tmp_path_factory.mktemp("calls") / "call.wav"
    soundfile.write(path, channels + np.random.default_rng(0).normal(0, 0.002, channels.shape), RATE)
    return path, spans


def test_speech_is_found_among_music(call):
    path, spans = call
    found = [(u.offset, u.offset + u.duration) for u in stretches_of_speech(Utterance(str(path), 58, 2, channel=1))]
    assert len(found) == len(spans)
    for (start, end), (true_start, true_end) in zip(found, spans, strict=True):
        assert true_start - 1 < start < true_start and true_end < end < true_end + 1
    assert not list(stretches_of_speech(Utterance(str(path), 60, channel=0)))


def test_music_is_not_transcribed(cli, trained, call):
    status, out, err = cli("transcribe", trained, call[0], "--channel", "0")
    assert (status, out) == (0, "\n") and "--no-vad" in err
    assert cli("transcribe", trained, call[0], "--channel", "0", "--no-vad")[1].strip()


def test_loading_the_detector_keeps_the_threads():
    for name in [name for name in sys.modules if name.startswith("silero_vad")]:
        del sys.modules[name]
    torch.set_num_threads(2)
    try:
        voice_activity._detector.__wrapped__()
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


def test_adapt_takes_only_the_speech_of_each_channel(call):
    path, spans = call
    chosen = clips_for(target=[path.parent], channel="each")
    pieces = sorted(chosen.target + chosen.held_out, key=lambda u: u.offset)
    assert [(u.channel, u.offset) for u in pieces] == [(1, pytest.approx(start, abs=1)) for start, _ in spans]
    with pytest.raises(speech_da.InputError, match="has no channel 2"):
        read_recordings([path], 2)


def test_threads_find_the_same_speech(call):
    row = Utterance(str(call[0]), 10, channel=1)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: list(stretches_of_speech(row)), range(3)))
    assert found == [list(stretches_of_speech(row))] * 3 and found[0]


def test_an_mp3_is_decoded_once_into_the_same_samples(call, tmp_path):
    samples = soundfile.read(call[0], 12 * RATE)[0]
    soundfile.write(tmp_path / "a.mp3", soxr.resample(samples, RATE, 22050), 22050)
    row = Utterance(str(tmp_path / "a.mp3"), 5, 4, channel=1)
    with seekable(row) as copy:
        assert copy.duration == pytest.approx(5, abs=1e-3)
        np.testing.assert_allclose(read_clip(copy), read_clip(row), atol=1e-4)
    assert not Path(copy.audio_filepath).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_odd_names_do_not_cost_the_other_files(cli, trained, tmp_path):
    soundfile.write(tmp_path / "a.wav", say("ab ca"), RATE)
    latin = (tmp_path / "a.wav").rename(tmp_path / os.fsdecode(b"caf\xe9.wav"))
    status, _, err = cli("transcribe", trained, "x" * 300 + ".wav", latin, "--out", tmp_path / "out")
    assert status == 2 and "no such audio file" in err
    assert (tmp_path / "out" / latin.with_suffix(".txt").name).read_text() == "ab ca\n"


def test_a_channel_applies_to_transcribed_stereo_rows(cli, trained, tmp_path):
    soundfile.write(tmp_path / "call.wav", np.stack([say("ab ca"), say("c bac")], axis=1), RATE)
    soundfile.write(tmp_path / "mono.wav", say("c bac"), RATE)
    rows = [{"audio_filepath": name, "duration": 0.5, "text": "c bac"} for name in ("call.wav", "mono.wav")]
    write_rows(manifest := tmp_path / "m.jsonl", [*rows, {**rows[0], "channel": 0, "text": "ab ca"}])
    assert cli("evaluate", trained, manifest, "--channel", "1", "--json", tmp_path / "r.json")[0] == 0
    assert json.loads((tmp_path / "r.json").read_text())["overall"]["wer"] == 0
    assert "being mixed" in cli("evaluate", trained, manifest)[2]
    assert [u.channel for u in read_given(request_for(labelled=[manifest], channel=1), Speech()).labelled] == [
        1,
        None,
        0,
    ]
    for channel in "01":
        cli("transcribe", trained, tmp_path / "call.wav", "--channel", channel, "--out", tmp_path)
    assert [(tmp_path / f"call.channel{n}.txt").read_text() for n in "01"] == ["ab ca\n", "c bac\n"]


def test_channels_apart(cli, trained, tmp_path):
    path = tmp_path / "call.wav"
    soundfile.write(path, np.stack([say("ab ca"), say("c bac")], axis=1), RATE)
    assert cli("transcribe", trained, path, "--channel", "Right")[1] == "c bac\n"
    assert sorted(cli("transcribe", trained, path, "--channel", "each")[1].splitlines()) == [
        "channel 0: ab ca",
        "channel 1: c bac",
    ]
    rows = map(json.loads, cli("transcribe", trained, path, "--channel", "each", "--format", "json")[1].splitlines())
    assert [(row["channel"], row["text"]) for row in rows] == [(0, "ab ca"), (1, "c bac")]
    assert "--channel" in cli("transcribe", trained, path)[2]
    assert not cli("transcribe", trained, path, "--channel", "mix")[2]
    for channel, message in (("2", "has no channel 2"), ("-1", "give a number from 0")):
        status, _, err = cli("transcribe", trained, path, f"--channel={channel}")
        assert status == 2 and message in err


def test_a_folder_gets_a_file_for_each_recording_and_loses_nothing(cli, trained, tmp_path):
    calls, out = tmp_path / "calls", tmp_path / "out"
    (calls / "monday").mkdir(parents=True)
    for name, text in {"a.wav": "ab ca", "a.flac": "cb ba", "monday/b.1.wav": "bc a", "kept.wav": "a b"}.items():
        soundfile.write(calls / name, say(text), RATE)
    (calls / "broken.wav").write_text("not audio")
    out.mkdir()
    (out / "kept.txt").write_text("mine")
    status, _, err = cli("transcribe", trained, calls, "--out", out)
    assert status == 2 and "broken.wav" in err and "kept.txt exists" in err
    written = {str(path.relative_to(out)): path.read_text() for path in out.rglob("*.txt")}
    assert written == {"a.wav.txt": "ab ca\n", "a.flac.txt": "cb ba\n", "monday/b.1.txt": "bc a\n", "kept.txt": "mine"}
    assert cli("transcribe", trained, calls / "monday")[1] == f"{calls / 'monday/b.1.wav'}\tbc a\n"
    assert "Add --out" in cli("transcribe", trained, calls, "--format", "srt")[2]
    assert "would both be" in cli("transcribe", trained, calls / "a.wav", calls / "monday/a.wav", "--out", out)[2]


WORDS = [
    *(Word("hello", 0.5, 0.9, 1, 0), Word("<unk>", 1.0, 1.25, 1, 0), Word("again", 3599.9996, 3661.5, 1, 0)),
    Word("r&d", 1.1, 2.0, 1, 1),
]


def test_subtitles():
    assert as_srt(WORDS[:3]) == (
        "1\n00:00:00,250 --> 00:00:01,650\nhello <\u2060unk>\n\n2\n00:59:59,750 --> 01:01:01,900\nagain\n\n"
    )
    assert as_vtt(WORDS, name_channels=True).split("\n\n")[:3] == [
        "WEBVTT",
        "00:00:00.250 --> 00:00:01.650\n<v channel 0>hello &lt;unk&gt;",
        "00:00:00.850 --> 00:00:02.400\n<v channel 1>r&amp;d",
    ]
    assert as_turns(WORDS) == ["channel 0: hello <unk>", "channel 1: r&d", "channel 0: again"]


def test_fast_runs_in_bfloat16_only_where_that_is_faster(trained, corpus, monkeypatch):
    for has_it in (False, True):
        monkeypatch.setattr("speech_da.inference.recognizer.has_fast_bfloat16", lambda _, has_it=has_it: has_it)
        assert Recognizer.load(trained, "cpu", fast=True).bfloat16 == has_it
    assert not Recognizer.load(trained, "cpu").bfloat16
