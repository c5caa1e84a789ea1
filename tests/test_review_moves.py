"""A review whose folder, audio or model has moved, in today's format and in the first."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from fastapi.testclient import TestClient
from review_support import check, fill_in, make_review, sheet_rows
from support import read_rows, write_noise

from speech_da.audio.clips import read_clip
from speech_da.audio.identity import sound_id
from speech_da.data_prep.formats.review import Review, read_review
from speech_da.review import rounds
from speech_da.review.app import make_app
from speech_da.review.request import Request

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def again(cli):
    """Repeats the command. The model does not exist, so picking would fail."""

    def run(audio, out, model="some/model"):
        status, printed, err = cli("review", model, audio, "--out", out, "--sheet")
        assert status == 0, err
        return printed + err

    return run


@pytest.fixture
def home(again, tmp_path):
    """A review with one clip checked on the page, and a sheet that is out."""
    request = make_review(tmp_path / "home")
    again(*request.audio, request.out)
    check(request.out, 0, "from the page")
    return tmp_path / "home"


def sounds(folder):
    return [soundfile.read(folder / f"{n}.wav")[0] for n in range(4)]


def assert_whole(out, originals):
    train, dev, aside = read_review(out)
    assert [row.text for row in train + dev + aside] == ["from the page", "from the sheet", "on a mat", "on a mat"]
    for row, n in zip(train + dev, (0, 2, 1), strict=True):
        assert np.corrcoef(read_clip(row), originals[n])[0, 1] > 0.999
    assert len(Review(out).queue) == 4
    return train, dev, aside


def fill(out):
    fill_in(out / "sheet.csv", {1: (None, "yes"), 2: ("from the sheet", "")})


def test_the_folder_and_its_audio_move_together(home, tmp_path):
    originals = sounds(home / "audio")
    fill((there := home.rename(tmp_path / "there")) / "review")
    train, _, _ = assert_whole(there / "review", originals)
    assert train[0].audio_filepath == str(there / "audio/0.wav")


def test_renamed_and_converted_audio_is_found_by_its_sound(again, home, tmp_path):
    originals = sounds(home / "audio")
    for n, samples in enumerate(originals):
        soundfile.write(write_noise(tmp_path / f"archive/{3 - n}.flac"), samples, 16000)
    again(tmp_path / "archive", home / "review")  # a copy, while the first is still there
    for n in range(4):
        write_noise(tmp_path / f"next/month/{n}.wav", 2.0).replace(home / f"audio/{n}.wav")
    fill(home / "review")
    assert_whole(home / "review", originals)  # from the clip files, and not from the new calls of the old names
    again(tmp_path / "archive", home / "review")
    train, _, _ = assert_whole(home / "review", originals)
    listed = [row["audio_filepath"] for row in read_rows(home / "review/labelled.jsonl")]
    assert train[0].audio_filepath == listed[0] == str(tmp_path / "archive/3.flac")


@pytest.mark.parametrize("audio", ["calls", "sent/clips"])
def test_a_colleague_with_the_folder_alone_corrects_it_and_sends_it_back(again, home, tmp_path, audio):
    originals, aside_sound = sounds(home / "audio"), sound_id(read_review(home / "review").set_aside[0])
    sent, away = (home / "review").rename(tmp_path / "sent"), home.rename(tmp_path / "away")
    fill(sent)
    assert "Checked: 3 of 4" in again(tmp_path / audio, sent, "runs/elsewhere")
    with TestClient(make_app(Request("m", [], sent), "t"), base_url="http://127.0.0.1:1/t") as client:
        assert client.get(f"clips/{list(Review(sent).queue)[3]}.wav").content.startswith(b"RIFF")
    assert sound_id(assert_whole(sent, originals)[2][0]) == aside_sound
    away.rename(home)
    train, _, _ = assert_whole(sent.rename(home / "returned"), originals)
    assert train[1].audio_filepath == str(home / "audio/2.wav")


def test_a_model_folder_is_known_by_its_weights(tmp_path):
    for name, weights in {"a": b"one", "b": b"one", "c": b"two"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.safetensors").write_bytes(weights * 100_000 + bytes(300_000))
    a, b, c = (rounds._source(Request(str(tmp_path / name), [], tmp_path)) for name in "abc")
    assert a == b != c


def test_the_stored_first_format_finds_its_audio_and_keeps_its_sheet(again, tmp_path):
    out = shutil.copytree(STORED / "review-1", tmp_path / "review")
    for n in range(4):
        write_noise(tmp_path / f"moved/audio/{n}.wav", 2.0)
        write_noise(tmp_path / f"moved/other/{n}.wav", 2.0)
    assert "Checked: 3 of 4 clips, 0.1 minutes. Unusable: 1." in again(tmp_path / "moved", out)
    assert json.loads((out / "review.json").read_text())["format_version"] == rounds.FORMAT_VERSION
    again((tmp_path / "moved").rename(tmp_path / "twice"), out)
    fill_in(out / "sheet.csv", {2: ("by the door", "x")})
    assert [(row.audio_filepath, row.text) for row in read_review(out).train] == [
        (str(tmp_path / "twice/audio/0.wav"), "The cat sat down."),
        (str(tmp_path / "twice/audio/2.wav"), "by the door"),
    ]


def test_the_first_format_takes_no_other_sound_for_a_clip_of_the_same_name(again, tmp_path):
    request = make_review(tmp_path)
    first_format = (request.out / "queue.jsonl").read_bytes()
    again(*request.audio, request.out)
    old_id = hashlib.sha256(f"{tmp_path}/audio/0.wav|None|0.000|2.000".encode()).hexdigest()
    assert sheet_rows(request.out / "sheet.csv")[1][0] == f"clips/0001-{old_id[:8]}.wav"
    (request.out / "queue.jsonl").write_bytes(first_format)
    moved = (tmp_path / "audio").rename(tmp_path / "moved")
    write_noise(moved / "3.wav", 2.0)
    check(request.out, 1, "judges")
    assert read_review(request.out).dev[0].audio_filepath == str(tmp_path / "audio/1.wav")  # which `adapt` refuses
    again(moved, request.out)
    assert [Path(row["audio_filepath"]).parent.name for row in read_rows(request.out / "queue.jsonl")] == [
        *["moved"] * 3,
        "audio",
    ]
