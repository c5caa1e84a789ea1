import os
from pathlib import Path

import jiwer
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pretrained_support import save_tiny_model
from support import assert_same_weights, read_rows

from speech_da import InputError
from speech_da.adaptation import adapt, label, plan, start, teacher
from speech_da.adaptation.whisper import WhisperTeacher, pack, unpack
from speech_da.data.checks import Limits
from speech_da.manifest import Utterance, read_manifest
from speech_da.text import Vocabulary, normalise
from speech_da.text.spelling import readings


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("1984,", "nineteen eighty four"),
        ("1984", "one thousand nine hundred eighty four"),
        ("105", "one hundred and five"),
        ("2068", "two oh six eight"),
        ("1,200", "one thousand two hundred"),
        ("21st", "twenty first"),
        ("1990s", "nineteen nineties"),
        ("3.05", "three point zero five"),
        ("$1", "one dollar"),
        ("$2.50", "two dollars fifty"),
        ("50%", "fifty percent"),
        ("3:30", "three thirty"),
        ("7:00", "seven"),
        ("12:05", "twelve oh five"),
        ("$0.50", "fifty cents"),
        ("-5", "minus five"),
        ("Mr.", "mister"),
        ("B2B", "b two b"),
    ],
)
def test_readings(written, spoken):
    assert spoken in map(normalise, readings(written))


@given(st.text("0123456789.,:$%sth-a", max_size=40))
def test_no_reading_has_a_digit(word):
    assert not any(character.isdigit() for reading in readings(word) for character in reading)


@given(st.lists(st.floats(0.1, 35), max_size=30))
def test_every_clip_that_fits_is_in_one_window(durations):
    windows = pack(durations)
    assert sorted(row for rows in windows for row in rows) == [row for row, d in enumerate(durations) if d <= 30]
    assert all(sum(durations[row] for row in rows) + 0.4 * (len(rows) - 1) <= 30 + 1e-9 for rows in windows)
    assert sum(sum(durations[row] + 0.4 for row in rows) < 15 for rows in windows) <= 1


def test_a_windows_text_goes_back_to_its_clips():
    text = "Oil prices rose in 1984. Call 1984. I want to. It is, at last!"
    guesses = [
        "OIL PRACES ROS IN NINETEEN ATY FOR",
        "COL WON NINE ATE FOR",
        "SKIPPED BY WHISPER",
        "I WARNT",
        "T IS AT LASS",
    ]
    parts = ["oil prices rose in nineteen eighty four", "call one nine eight four", "", "i want to", "it is at last"]
    assert unpack(text, guesses) == parts
    assert unpack("Just $1.5 million.", ["JUST"]) == ["just one point five million dollars"]
    assert unpack("", ["A", "B"]) == ["", ""]
    assert unpack("Un café. Déjà 2.", ["UN CAFE", "DEJA DEUX"], english=False) == ["un café", "déjà 2"]


def test_capitals_are_letters_where_the_student_heard_letters():
    guesses = ["ERASE G W T K F SIX EIGHTY EIGHT", "S T E P E N", "STEVEN WORKS AT NASA", "T V A H"]
    parts = ["erase g w d k f six eighty eight", "s t e p h e n", "stephen works at nasa", "t v a h"]
    assert unpack("Erase GWDKF688 STEPHEN STEPHEN works at NASA. TV-A-H", guesses) == parts


@pytest.mark.parametrize(
    ("text", "guess", "trusted"),
    [
        ("oil prices rose", "OIL PRACES ROS", True),
        ("no no no", "NO NO NO", True),
        ("thanks for watching", "", False),
        ("thanks for watching", "OIL PRACES ROS", False),
        ("go on go on go on go on", "GO ON GO ON GO ON", False),
        ("", "OIL", False),
        ("oil 你好", "OIL NI", False),
        ("oil prices rose sharply again last year", "OIL PRICES ROSE SHARPLY AGAIN LAST YEAR", False),
    ],
)
def test_which_labels_are_trusted(text, guess, trusted):
    limits = Limits(Vocabulary(), 30, lambda samples: samples // 500)
    assert teacher.trusted_label(Utterance("a.wav", 1), text, guess, limits) == (text if trusted else None)


def test_whisper_labels_packed_real_clips():
    manifest = Path(os.environ.get("SPEECH_DA_DATA", "absent")) / "speech" / "sentences" / "US" / "dev.jsonl"
    if not manifest.exists():
        pytest.skip("$SPEECH_DA_DATA does not hold speech/sentences")
    clips = sorted(read_manifest(manifest), key=lambda clip: clip.duration)[:3]
    assert len(pack([clip.duration for clip in clips])) < 3
    guesses = [clip.text.replace("e", "a").replace("t", "d") for clip in clips]
    texts = WhisperTeacher("openai/whisper-tiny", torch.device("cpu"), english=True)(clips, guesses)
    assert jiwer.wer([clip.text for clip in clips], texts) < 0.2


def test_a_ctc_teacher_labels_once_and_the_student_learns(published, corpus, tmp_path, monkeypatch):
    student, manifest = save_tiny_model(tmp_path / "student"), corpus / "US" / "train.jsonl"
    monkeypatch.setattr(teacher, "_MAX_CER", 99)  # a random student's guesses say nothing
    settings = ["trainer={max_steps: 12, accelerator: cpu}", "optimizer.learning_rate=0.003"]
    settings += [
        "selection.metric=ctc_loss",
        "objectives.self_training.language_model=none",
        "adapt={blend: 1, vad: false}",
    ]
    options = {"target": [manifest], "dev": [corpus / "US/dev.jsonl"], "overrides": settings, "resume": True}
    results = adapt(student, tmp_path / "a", teacher=str(published), **options)
    assert results["overall"]["ctc_loss"] < 0.85 * results["overall"]["baseline"]["ctc_loss"]
    assert results["adaptation"]["model_labelled_by"] == [str(published)]

    labels = read_rows(tmp_path / "a" / "teacher-labels.jsonl")
    truth = {str(manifest.parent / row["audio_filepath"]): row["text"] for row in read_rows(manifest)}
    assert {row["model_labelled"] for row in labels} == {str(published)} and len(labels) == len(truth)
    assert jiwer.wer([truth[row["audio_filepath"]] for row in labels], [row["text"] for row in labels]) < 0.2

    (tmp_path / "b").mkdir()
    for name in ("recipe.yaml", "labels.jsonl", ".unfinished"):  # as a run that was killed after labelling leaves it
        (tmp_path / "b" / name).write_bytes(b"" if name[0] == "." else (tmp_path / "a" / name).read_bytes())
    monkeypatch.setattr(teacher, "_open_teacher", None)
    adapt(student, tmp_path / "b", teacher=str(published), **options)
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    with pytest.raises(InputError, match="Use the same teachers"):
        adapt(student, tmp_path / "b", teacher=str(student), **options)


def test_whisper_is_told_to_write_english_without_a_language_model_too(published, corpus, tmp_path, monkeypatch):
    told = []
    monkeypatch.setattr(start, "_ENGLISH_SHARE", 0)  # the corpus's words are made up
    for module in (plan, label):
        monkeypatch.setattr(module, "is_whisper", lambda name: True)
    monkeypatch.setattr(teacher, "_open_teacher", lambda name, student, english, fast: told.append(english) or echo)
    settings = ["trainer={max_steps: 1, accelerator: cpu}", "objectives.self_training.language_model=none"]
    results = adapt(published, tmp_path, target=[corpus / "CN"], teacher="whisper", overrides=settings)
    assert told == [True] and results["adaptation"]["label_free_score"].startswith("uncertainty")


def echo(clips, guesses):
    return guesses
