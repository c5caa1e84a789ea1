"""What `transcribe` wrote is known again: by a later run of it, and by `prepare`."""

import json
import shutil

import pytest
import soundfile
import torch
from support import columns, say, write_rows

from speech_da.manifest import read_manifest


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / "calls").mkdir()
    for name, text in {"a": "ab ca", "b": "c bac"}.items():
        soundfile.write(tmp_path / "calls" / f"{name}.wav", say(text), 16000)
    return tmp_path / "calls"


def labels(prepare, calls):
    return columns(prepare("folder", calls, "--split", "100/0"), "text", "model_labelled")


@pytest.mark.parametrize("suffix", ["txt", "srt", "vtt"])
@pytest.mark.parametrize("is_moved", [False, True])
def test_only_what_a_person_changed_is_theirs(cli, prepare, trained, calls, tmp_path, suffix, is_moved):
    out = tmp_path / "out" if is_moved else calls
    assert cli("transcribe", trained, calls, "--format", suffix.replace("txt", "text"), "--out", out)[0] == 0
    if is_moved:
        for path in out.glob(f"*.{suffix}"):
            (shutil.move if suffix == "txt" else shutil.copy)(path, calls)
    else:  # sent to a colleague, whose editor saves each file again
        shutil.rmtree(tmp_path / "state")
        (calls / f"a.{suffix}").write_text((calls / f"a.{suffix}").read_text(), "utf-8-sig", newline="\r\n")
    (calls / f"b.{suffix}").write_text((calls / f"b.{suffix}").read_text().replace("c bac", "c back"))
    assert labels(prepare, calls) == [("ab ca", str(trained)), ("c back", None)]


def test_printed_subtitles_are_known_cue_by_cue(cli, prepare, trained, calls):
    printed = cli("transcribe", trained, calls / "a.wav", "--format", "srt")[1]
    (calls / "a.srt").write_text(f"{printed}2\n00:00:00,010 --> 00:00:00,020\noh\n")
    assert set(labels(prepare, calls)) == {("ab ca", str(trained)), ("oh", None), (None, None)}


def test_a_persons_own_text_stays_theirs_when_the_model_agrees(cli, prepare, trained, calls, tmp_path):
    (calls / "a.txt").write_text("ab ca\n")
    assert cli("transcribe", trained, calls, "--out", tmp_path / "out")[0] == 0
    assert cli("transcribe", trained, calls, "--out", calls)[0] == 0
    (calls / "b.srt").write_text("00:00:00,000 --> 00:00:00,400\ncorrected\n")  # which outranks the model's b.txt
    assert labels(prepare, calls) == [("ab ca", None), ("corrected", None)]


def test_json_is_model_labelled_until_its_text_changes(cli, prepare, trained, calls, tmp_path):
    write_rows(manifest := tmp_path / "m.jsonl", [{"audio_filepath": f"calls/{n}.wav", "duration": 0.5} for n in "ab"])
    rows = list(map(json.loads, cli("transcribe", trained, manifest, "--format", "json")[1].splitlines()))
    write_rows(manifest, [rows[0], {**rows[1], "text": "mine"}])
    assert [row.model_labelled for row in read_manifest(manifest)] == [str(trained), None]
    assert [row.get("model_labelled") for row in prepare("nemo", manifest, "--split", "100/0")] == [str(trained), None]


def test_new_weights_replace_their_forerunners_transcripts_but_no_edit(cli, trained, calls, tmp_path):
    model, out = shutil.copy(trained / "best.ckpt", tmp_path / "model.ckpt"), tmp_path / "out"
    assert cli("transcribe", trained, calls, "--out", out)[0] == 0
    (out / "b.txt").write_text("mine")
    status, _, err = cli("transcribe", model, calls, "--out", out)  # the same weights, elsewhere
    assert status == 0 and err.count("left as it is") == 2

    stored = torch.load(model)
    torch.save({**stored, "state_dict": {key: 0 * value for key, value in stored["state_dict"].items()}}, model)
    status, _, err = cli("transcribe", model, calls, "--out", out)
    assert status == 2 and "b.txt was made by another model or other options, and then edited" in err
    assert (out / "a.txt").read_text() == cli("transcribe", model, calls / "a.wav")[1] != "ab ca\n"
    assert (out / "b.txt").read_text() == "mine"


def test_each_change_of_the_decoder_is_heard_again(cli, trained, calls, tmp_path):
    words = tmp_path / "words.txt"

    def transcript(*options):
        assert cli("transcribe", trained, calls / "a.wav", "--out", tmp_path / "out", *options)[0] == 0
        return (tmp_path / "out/a.txt").read_text()

    assert transcript() == "ab ca\n"
    for phrase in ("Ab Ca", "aB cA"):
        words.write_text(phrase)
        assert transcript("--hot-words", words) == f"{phrase}\n"
    assert transcript() == "ab ca\n"


def test_transcripts_of_an_unknown_model_do_not_pass_for_this_ones(cli, trained, calls, tmp_path):
    out = tmp_path / "out"
    assert cli("transcribe", trained, calls / "a.wav", "--out", out)[0] == 0
    shutil.rmtree(out / ".speech-da")
    (out / "a.txt").write_text("older")
    status, _, err = cli("transcribe", trained, calls, "--out", out)
    assert status == 2 and "nothing records which model wrote it" in err
    assert [(out / name).read_text() for name in ("a.txt", "b.txt")] == ["older", "c bac\n"]
