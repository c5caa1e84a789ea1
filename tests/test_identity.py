"""A clip is known by its sound, and one splitter keeps those who judge a model out of its training."""

import random
import shutil
from collections import Counter
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile

from speech_da.audio import identity
from speech_da.audio.identity import Shared, Speech, clip_id, portable, sound_id
from speech_da.audio.splitting import apart_from, set_aside
from speech_da.manifest import Utterance, seconds


def noise(seed, length=1.0):
    return np.random.default_rng(seed).integers(-9000, 9000, round(16000 * length), dtype=np.int16)


def saved(path, samples, **fields):
    soundfile.write(path, samples, 16000)
    return Utterance(str(path), len(samples) / 16000, **fields)


def retagged(source, path):
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        new.metadata["title"] = "Tuesday's call"
        stream = new.add_stream_from_template(old.streams.audio[0])
        for packet in old.demux(audio=0):
            if packet.size:
                packet.stream = stream
                new.mux(packet)
    return Utterance(str(path), 1.0)


@pytest.mark.parametrize("length", [1, 70])
def test_a_copy_or_a_lossless_conversion_has_the_id_of_its_original(tmp_path, length):
    original = saved(tmp_path / "a.wav", noise(0, length))
    copy = replace(original, audio_filepath=str(shutil.copy(original.audio_filepath, tmp_path / "b.wav")))
    flac, other = saved(tmp_path / "c.flac", noise(0, length)), saved(tmp_path / "d.wav", noise(1, length))
    assert clip_id(original) == clip_id(copy) == clip_id(flac) != clip_id(other)
    parts = [original, replace(original, channel=0), replace(original, offset=0.5), replace(original, duration=0.5)]
    assert len(set(map(clip_id, parts))) == 4


def test_new_tags_leave_an_mp3_its_id(tmp_path):
    original, other = saved(tmp_path / "a.mp3", noise(0)), saved(tmp_path / "b.mp3", noise(1))
    tagged = retagged(original.audio_filepath, tmp_path / "c.mp3")
    assert (tmp_path / "a.mp3").read_bytes() != (tmp_path / "c.mp3").read_bytes()
    assert sound_id(original) == sound_id(tagged) != sound_id(other)


def test_tracks_of_one_length_that_are_nearly_all_silence_differ(tmp_path):
    tracks = np.zeros((3, 16000 * 200), np.int16)
    tracks[0, 1_700_000:1_716_000], tracks[1, 1_700_000:1_716_000], tracks[2, 90_000:106_000] = map(noise, (0, 1, 0))
    assert len({sound_id(saved(tmp_path / f"{n}.wav", track)) for n, track in enumerate(tracks)}) == 3


def test_a_row_keeps_its_id_without_its_audio_but_not_with_other_audio(tmp_path):
    row = portable(saved(tmp_path / "a.wav", noise(0)))
    (tmp_path / "a.wav").unlink()
    assert clip_id(row) == row.extra["clip_id"]
    saved(tmp_path / "a.wav", noise(1))
    assert clip_id(row) != row.extra["clip_id"]


def row(sound, offset=0.0, duration=10.0, speaker=None, channel=None):
    """Its audio is not there, so its stored id counts."""
    return Utterance(f"{sound}.wav", duration, offset, speaker=speaker, channel=channel, extra={"sound_id": str(sound)})


def test_speech_says_what_a_clip_shares_with_it_and_stores_no_name():
    speech = Speech([row("a", 20, speaker="Ana", channel=0)]) | Speech([row("b")])
    expected = {
        row("a", 25): Shared.SOUND,
        row("a", 0, 600): Shared.SOUND,
        row("b", 2, 1, channel=1): Shared.SOUND,
        row("a", 29.5): Shared.RECORDING,
        row("a", 20, channel=1): Shared.RECORDING,
        row("c", speaker="ana"): Shared.SPEAKER,
        row("c", speaker="Bo"): Shared.NOTHING,
    }
    for each in (speech, Speech.from_json(speech.to_json())):
        assert {clip: each.shared_with(clip) for clip in expected} == expected
    assert "ana" not in speech.to_json().lower()
    assert Speech.from_json(speech.to_json(with_speakers=False)).shared_with(row("c", speaker="Ana")) == Shared.NOTHING


def split(rows, wanted=60, learned=None, seed=0):
    judges, rest = set_aside(rows, wanted, random.Random(seed), learned or Speech())
    return judges, apart_from(Speech(judges), rest)


@pytest.mark.parametrize("seed", range(40))
def test_judges_share_nothing_with_training_or_earlier_lessons_where_there_are_other_speakers(seed):
    lots = random.Random(seed)
    rows = [
        row(f"{speaker}-{recording}", 10 * clip, speaker=f"s{speaker}" if seed % 2 else None)
        for speaker in range(lots.randint(4, 12))
        for recording in range(lots.randint(1, 2))
        for clip in range(lots.randint(4, 6))
    ]
    earlier = [u for u in rows if u.audio_filepath.startswith("0-")]
    judges, trained = split(rows, learned=Speech(earlier), seed=seed)
    assert judges and seconds(trained) >= seconds(rows) / 2
    for key in (lambda u: u.audio_filepath, lambda u: u.speaker or u.audio_filepath):
        assert not set(map(key, judges)) & set(map(key, trained + earlier))


@pytest.mark.parametrize(
    ("rows", "shared"),
    [
        ([row(n // 6, n % 6 * 10, speaker=f"s{n // 6}") for n in range(12)], Shared.NOTHING),
        ([row(n // 6, n % 6 * 10) for n in range(12)], Shared.NOTHING),
        ([row(n // 6, n % 6 * 10, speaker="Ana") for n in range(30)], Shared.SPEAKER),
        ([row(n // 6, n % 6 * 10, speaker=("agent", "caller")[n % 2]) for n in range(30)], Shared.SPEAKER),
        ([row(0, 10 * n, speaker="Ana") for n in range(30)], Shared.RECORDING),
        ([row(0, 10 * n) for n in range(30)] + [row(1, duration=2)], Shared.RECORDING),
    ],
)
def test_judges_are_as_far_from_training_as_the_audio_allows(rows, shared):
    judges, trained = split(rows)
    assert seconds(judges) >= 60 and seconds(trained) >= seconds(rows) / 2
    assert max(map(Speech(trained).shared_with, judges)) == shared


def test_nothing_is_set_aside_from_what_the_model_has_learned():
    rows = [row(n) for n in range(10)]
    assert split(rows, learned=Speech(rows))[0] == []
    assert split(rows, learned=Speech(rows[1:]))[0] == rows[:1]


def test_a_thousand_hours_are_split_by_reading_a_few_recordings(monkeypatch):
    asked, stored_id = Counter(), identity.sound_id
    monkeypatch.setattr(identity, "sound_id", lambda u: asked.update([u.audio_filepath]) or stored_id(u))
    rows = [row(n, duration=360) for n in range(10_000)]
    judges, rest = set_aside(rows, 300, random.Random(0), Speech(rows[:10]))
    assert seconds(apart_from(Speech(judges), rest, 3600)) == 3600
    assert len(asked) < 50
