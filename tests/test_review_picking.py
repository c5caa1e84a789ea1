"""Which clips `review` picks and sets aside, and what it makes of the set-aside ones."""

import json
import random
import shlex
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import jiwer
import numpy as np
import pytest
import scipy.stats
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from review_support import check, make_review
from support import read_rows, say, write_noise, write_rows

import speech_da
from speech_da.adaptation.cutting import Cutter
from speech_da.audio.identity import Shared, Speech
from speech_da.data_prep.formats.review import Review, read_review
from speech_da.manifest import Utterance, read_manifest, seconds, speaker_of
from speech_da.review import sampling
from speech_da.review.picking import pick
from speech_da.review.summary import estimates, next_commands, wer_interval


def clip(n, speaker="ana", duration=5.0, text=None):
    text = f"this is the clip {n:04}" if text is None else text
    return Utterance(f"{n}.wav", duration, text=text, speaker=speaker, extra={"sound_id": f"sound {n}"})


def test_the_most_doubtful_come_first_but_babble_and_noise_do_not():
    rows = [clip(n) for n in range(60)] + [clip(60), clip(61, text="uh"), clip(62, text=""), clip(63, text="...")]
    doubts = [n / 200 for n in range(60)] + [2.0, 0.29, 9.0, 9.0]
    picked = [rows.index(row) for row in pick(rows, doubts, minutes=1)]
    assert set(picked) == set(range(48, 60))
    assert [rows.index(row) for row in pick(rows, doubts, minutes=60)][-1] == 61


def test_picks_are_spread_over_speakers_recordings_and_texts():
    doubts = [0.3] * 40 + [0.2] * 40
    by_speaker = [clip(n, "ana" if n < 40 else "ben") for n in range(80)]
    by_file = [replace(clip(n), audio_filepath=f"{n // 40}.wav", offset=5.0 * n) for n in range(80)]
    for rows in (by_speaker, by_file):
        assert 6 <= sum(rows.index(row) >= 40 for row in pick(rows, doubts, minutes=2)) <= 12
    prompts = [clip(n, f"s{n}", text="your call is important" if n < 40 else None) for n in range(80)]
    assert Counter(row.text for row in pick(prompts, doubts, minutes=2))["your call is important"] == 1


@given(st.lists(st.tuples(st.floats(0.1, 15), st.floats(0, 5), st.integers(0, 3)), max_size=30), st.floats(0.01, 3))
def test_picking_fills_the_minutes_without_repeats(drawn, minutes):
    rows = [clip(n, f"s{speaker}", duration) for n, (duration, _, speaker) in enumerate(drawn)]
    picked = pick(rows, doubts := [doubt for _, doubt, _ in drawn], minutes, seed=1)
    assert len(set(picked)) == len(picked) and picked == pick(rows, doubts, minutes, seed=1)
    assert len(picked) == len(rows) or seconds(picked) >= 60 * minutes - 1e-6
    assert seconds(picked[:-1]) < 60 * minutes + 1e-6


@pytest.fixture
def uncut(monkeypatch):
    """Short clips, whose audio need not exist."""
    monkeypatch.setattr(Cutter, "_clips_in", lambda _, part: [part.recording])


def test_the_set_aside_clips_stand_for_all_that_their_speakers_say(uncut):
    """Speakers with more audio have more errors here, so a draw that was even over speakers would be too low."""
    found = []
    for trial in range(60):
        rows = [clip(f"{s}-{n}", f"{trial}-{s}") for s in range(32) for n in range(4 + s % 4 * 6)]
        random.Random(trial).shuffle(rows)
        errors = {row: int(row.speaker.split("-")[1]) % 4 for row in rows}
        sample = sampling.draw_sample(rows, [], Speech(), minutes=10, listen=3)
        assert not set(map(speaker_of, sample.set_aside)) & set(map(speaker_of, sample.to_hear))
        assert (seconds(sample.set_aside), seconds(sample.to_hear)) == (120, 180)
        assert len(set(map(speaker_of, sample.to_hear))) >= 20
        judges = {row.speaker for row in sample.set_aside}
        theirs = [row for row in rows if row.speaker in judges]
        one_each = {row.speaker: row for row in theirs}.values()
        found.append([np.mean([errors[row] for row in each]) for each in (sample.set_aside, theirs, one_each)])
    drawn, by_length, by_speaker = np.mean(found, axis=0)
    assert drawn == pytest.approx(by_length, abs=0.1) and drawn > by_speaker + 0.25


def test_a_speaker_never_changes_sides_as_audio_is_added(uncut):
    rows = [clip(f"{s}-{n}", f"s{s}") for s in range(24) for n in range(20)]
    queue, sides = [], {}
    for speakers in (4, 9, 24):
        sample = sampling.draw_sample(rows[: 20 * speakers], queue, Speech(), minutes=2, listen=2)
        assert sample.set_aside and not set(queue) & {*sample.set_aside, *sample.to_hear}
        for side, clips in enumerate(sample[:2]):
            assert all(sides.setdefault(row.speaker, side) == side for row in clips)
        queue += [replace(row, extra=row.extra | {"set_aside": True}) for row in sample.set_aside] + sample.to_hear


@pytest.mark.parametrize(("learned", "shared"), [(160, Shared.NOTHING), (-1, Shared.SPEAKER), (200, None)])
def test_nothing_that_the_model_learned_is_set_aside(uncut, learned, shared):
    """It has learned eight of ten speakers, half of what each says, or everything."""
    rows = [clip(f"{s}-{n}", f"s{s}") for s in range(10) for n in range(20)]
    known = Speech(rows[::2] if learned < 0 else rows[:learned])
    aside, to_hear, familiar = sampling.draw_sample(rows, [], known, minutes=2, listen=5)
    assert set(map(known.shared_with, aside)) == {shared} - {None}
    assert familiar == (set(aside) if shared else set())
    assert seconds(to_hear) == 300 and not {row.speaker for row in aside} & {row.speaker for row in to_hear}


def test_one_long_recording_is_divided_by_time(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.tile(np.concatenate([say("abc" * 20), np.zeros(8000)]), 20), 16000)
    sample = sampling.draw_sample(
        [Utterance(str(tmp_path / "call.wav"), 130.0)], [], Speech(), minutes=1, listen=1, vad=False
    )
    assert seconds(sample.set_aside) >= 12 and 60 <= seconds(sample.to_hear) < 75
    assert not any(row in Speech(sample.set_aside) or row.duration > 15 for row in sample.to_hear)


def test_speech_is_kept_and_noise_passed_over(tmp_path):
    speech = sorted(Path(speech_da.__file__).parent.glob("export/speech/*.flac"))
    paths = [*speech, *(write_noise(tmp_path / f"{n}.wav", 3) for n in range(2))]
    rows = [Utterance(str(path), soundfile.info(path).duration) for path in paths]
    sample = sampling.draw_sample(rows, [], Speech(), minutes=1, listen=1)
    assert sorted(row.audio_filepath for row in sample.set_aside + sample.to_hear) == list(map(str, speech))
    assert sampling.draw_sample(rows, rows[:2], Speech(), minutes=1, listen=1)[:2] == ([], [])
    assert sampling.draw_sample(rows[2:], [], Speech(), minutes=1, listen=1)[:2] == ([], [])


def test_the_wer_is_that_of_the_checked_set_aside_clips_alone(tmp_path):
    heard = [f"one two three {' '.join(['red', 'blue'][: n % 3])} end" for n in range(10)]
    said = [f"one {'two' if n % 2 else 'tree'} three end" for n in range(10)]
    request = make_review(tmp_path, heard, set_aside=range(8))
    assert estimates(Review(request.out)) == [] == next_commands(Review(request.out), request)
    for n in (0, 1, 2, 3, 4, 5, 6, 9):
        check(request.out, n, said[n])
    (found,) = estimates(Review(request.out))
    assert found.wer == pytest.approx(jiwer.wer(said[:7], heard[:7]))
    assert (found.clips, found.queued, found.words, found.same_speaker) == (7, 8, 28, 0)
    assert found.interval[0] < found.wer < found.interval[1]
    odd = replace(request, model="my model; rm", channel="each")
    assert shlex.split(next_commands(Review(request.out), odd)[0])[:9] == [
        *("speech-da", "adapt", "my model; rm", "--labelled", str(request.out)),
        *("--target", str(tmp_path / "audio"), "--channel", "each"),
    ]


def test_clips_of_one_recording_count_once_and_are_called_the_same_speaker(tmp_path):
    request = make_review(tmp_path, ["a b c d e f g h"] * 7, set_aside=range(6))
    rows = read_rows(request.out / "queue.jsonl")
    for n, row in enumerate(rows):
        row |= {"speaker": None, "audio_filepath": rows[n % 3]["audio_filepath"], "offset": n // 3 / 2, "duration": 0.5}
    write_rows(request.out / "queue.jsonl", rows)
    for n, said in enumerate(["a b c d e f g x", "a b c d e f x x", "a b c d e x x x"] * 2):
        check(request.out, n, said)
    (found,) = estimates(Review(request.out))
    _, high = scipy.stats.ttest_1samp([1 / 8, 2 / 8, 3 / 8], 0).confidence_interval()
    assert found.interval == pytest.approx([0, high]) and "2 have the same speaker" in str(found)


def test_the_interval_of_a_few_speakers_is_that_of_students_t():
    errors = [31, 36, 40, 44, 49]
    expected = scipy.stats.ttest_1samp(np.array(errors) / 100, 0).confidence_interval()
    assert wer_interval(errors, [100] * 5, "abcde") == pytest.approx(expected)
    assert wer_interval([0, 0, 0], [5, 7, 6], "abc") is wer_interval([1, 3], [5, 7], "ab") is None


def test_rounds_add_new_clips_and_the_same_command_adds_none(cli, trained, corpus, tmp_path):
    audio = [corpus / accent / "train.jsonl" for accent in ("US", "CN", "IN")]

    def review(model, out, *options):
        status, _, err = cli("review", model, *audio, "--out", tmp_path / out, "--sheet", "--no-vad", *options)
        assert status == 0, err
        return read_manifest(tmp_path / out / "queue.jsonl"), err

    first, err = review(trained, "one", "--minutes", 0.08, "--listen", 0.15)
    assert "seeded sample" in err and 4.8 <= seconds(first) < 5.6
    assert [row.text for row in first] == speech_da.load(trained).transcripts(first)
    assert all(row.model_labelled == str(trained) for row in first)
    assert [" ".join(word for word, *_ in row.extra["timed_words"]) for row in first] == [row.text for row in first]
    assert not (tmp_path / "one" / "labelled.jsonl").exists()
    check(tmp_path / "one", 0, "abc")
    assert review(shutil.copytree(trained, tmp_path / "moved"), "one") == (first, "")

    adapted = tmp_path / "adapted"
    adapted.mkdir()
    shutil.copy(trained / "last.ckpt", adapted / "best.ckpt")
    (adapted / "results.json").write_text(json.dumps({"adaptation": {"reviews": [str(tmp_path / "one")]}}))
    second, _ = review(adapted, "one", "--minutes", 0.03)
    third, _ = review(adapted, "one", "--minutes", 0.06)
    assert third[: len(second)] == second and second[: len(first)] == first and len(first) < len(second) < len(third)
    assert [row["text"] for row in read_rows(tmp_path / "one" / "labelled.jsonl")] == ["abc"]
    assert len(list((tmp_path / "one").glob("sheet*.csv"))) == 3

    by_model, _ = review(adapted, "two", "--minutes", 0.03)
    by_option, _ = review(trained, "three", "--minutes", 0.03, "--after", tmp_path / "two")
    rows = third + by_model + by_option
    assert len({row.audio_filepath for row in rows}) == len(rows)
    set_aside = {row.speaker for row in rows if row.extra.get("set_aside")}
    assert set_aside and not set_aside & {row.speaker for row in rows if not row.extra.get("set_aside")}
    assert read_review(tmp_path / "one").set_aside == [row for row in third if row.extra.get("set_aside")]


def test_mistakes_are_named_and_leave_nothing(cli, trained, corpus, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "labelled.jsonl").write_text("mine")
    soundfile.write(tmp_path / "silent.wav", np.zeros(16000), 16000)
    audio, out = corpus / "IN", ["--out", tmp_path / "out", "--sheet"]
    for given_as, message in [
        ([audio, "--out", tmp_path / "mine"], "holds other files"),
        ([audio, "--out", tmp_path / "silent.wav"], "is a file"),
        ([audio, "--out", audio / "review", "--sheet"], "would pass for more audio"),
        ([audio, *out, "--minutes", "nan"], "--minutes nan"),
        ([audio, *out, "--listen", 1], "less than the 10 minutes"),
        ([audio, *out, "--port", 1], "opens no page"),
        ([audio, *out, "--after", tmp_path / "mine"], "holds no queue.jsonl"),
        ([tmp_path / "absent", *out, "--device", "abacus"], "abacus"),
        ([tmp_path / "absent", *out], "no such file"),
        ([tmp_path / "silent.wav", *out], "no words"),
    ]:
        status, printed, err = cli("review", trained, *given_as)
        assert (status, printed) == (2, "") and message in err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["labelled.jsonl", "mine", "silent.wav"]
