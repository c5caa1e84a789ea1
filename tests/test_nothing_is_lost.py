"""Outputs that would replace a user's file, runs that are stopped, and disks that fill up."""

import gzip
import json
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import soundfile
from media import encode
from support import assert_same_weights, say, stored, tiny_recipe, train_arguments, write_files, write_noise, write_rows

from speech_da import InputError, outputs
from speech_da.adaptation.inputs import read_recordings
from speech_da.audio.clips import seekable
from speech_da.export.clips import named_clips
from speech_da.files import text_bytes, write_atomically
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance
from speech_da.training import checkpoints, train
from speech_da.training.progress import Progress

STORED = Path(__file__).parent / "stored" / "format-1"


def spoken(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, say(text), 16000)
    return path


def test_evaluate_replaces_only_its_own_outputs(cli, trained, tmp_path):
    row = {"audio_filepath": spoken(tmp_path / "a.wav", "ab ca").name, "duration": 0.5, "text": "ab ca"}
    for name in ("test.jsonl", "dev.json", "settings.json", "index.html"):
        write_rows(tmp_path / name, [row])
    (tmp_path / "link.json").symlink_to(tmp_path / "dev.json")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    evaluate = ["evaluate", trained, tmp_path / "test.jsonl"]
    for options, cause in (
        (["--json", tmp_path / "a.wav"], "is not a results file"),
        (["--json", tmp_path / "settings.json"], "is not a results file"),
        (["--json", tmp_path / "link.json", "--tune", tmp_path / "dev.json"], "is also an input"),
        (["--json", tmp_path / "a.wav" / "r.json"], "not a folder"),
        (["--report", tmp_path / "index.html"], "is not a report"),
    ):
        status, _, err = cli(*evaluate, *options)
        assert status == 2 and cause in err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    (tmp_path / "r.json").touch()
    for _ in range(2):
        assert cli(*evaluate, "--json", tmp_path / "r.json", "--report", tmp_path / "r.html")[0] == 0
    for name in ("speech", "texts", "tags"):
        outputs.require_replaceable("--json", STORED / name / "results.json", outputs.RESULTS)


def test_a_packed_file_is_judged_by_what_it_holds(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(b"\n\\data\\\n"))
    outputs.require_replaceable("--out", path, outputs.ARPA)
    path.write_bytes(gzip.compress(b"word " * 1000))
    with pytest.raises(InputError, match="not an ARPA file"):
        outputs.require_replaceable("--out", path, outputs.ARPA)
    assert (text_bytes(path, 10_000), text_bytes(path, 100)) == (5000, 101)


def test_a_transcript_never_passes_for_that_of_other_audio(cli, trained, tmp_path):
    monday, tuesday = spoken(tmp_path / "mon/call.wav", "ab ca"), spoken(tmp_path / "tue/call.wav", "c bac")

    def transcribe(path):
        return cli("transcribe", trained, path, "--out", tmp_path / "out")

    assert transcribe(monday)[0] == 0
    assert transcribe(shutil.copytree(monday.parent, tmp_path / "moved"))[0] == 0
    for other in (tuesday, shutil.copy(tuesday, monday)):
        status, _, err = transcribe(other)
        assert status == 2 and f"other audio, from {monday}" in err
    assert (tmp_path / "out/call.txt").read_text() == "ab ca\n"
    (tmp_path / "out/call.txt").unlink()
    assert transcribe(tuesday)[0] == 0 and (tmp_path / "out/call.txt").read_text() == "c bac\n"


def test_another_run_may_get_there_first(cli, trained, tmp_path, monkeypatch):
    arguments = ["transcribe", trained, spoken(tmp_path / "a.wav", "ab ca"), "--out", tmp_path / "out"]
    words = Recognizer.words

    def overtaken(*_):
        monkeypatch.setattr(Recognizer, "words", words)
        assert cli(*arguments)[0] == 0
        return []

    monkeypatch.setattr(Recognizer, "words", overtaken)
    assert cli(*arguments)[0] == 0 and (tmp_path / "out/a.txt").read_text() == "ab ca\n"
    with write_atomically(tmp_path / "b") as one, write_atomically(tmp_path / "b") as other:
        one.write(b"the last to finish")
        other.write(b"other")
    assert (tmp_path / "b").read_bytes() == b"the last to finish"


def test_the_longest_names_get_transcripts(cli, trained, tmp_path):
    for end, text in (("a", "ab ca"), ("b", "c bac")):
        spoken(tmp_path / "in" / f"{'é' * 124}{end}.wav", text)
    for name, options in (("plain", []), ("cut", ["--channel", "0"])):
        assert cli("transcribe", trained, tmp_path / "in", "--out", tmp_path / name, *options)[0] == 0
        assert sorted(path.read_text() for path in (tmp_path / name).glob("*.txt")) == ["ab ca\n", "c bac\n"]


def test_every_command_takes_files_folders_and_manifests(cli, trained, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    path = encode(folder / "a.mkv", say("ab ca c bac"), 16000, "flac")
    write_rows(manifest := tmp_path / "m.ndjson", [{"audio_filepath": "calls/a.mkv", "duration": 1.1}])
    for given in (path, folder, manifest):
        assert cli("transcribe", trained, given)[1].split("\t")[-1] == "ab ca c bac\n"
        assert "1 rows checked. Problems: 0." in cli("check", given)[1]
        for rows in (read_recordings([given]), named_clips([given]).utterances):
            assert [(row.audio_filepath, row.duration) for row in rows] == [(str(path), pytest.approx(1.1))]

    write_rows(manifest, [{"audio_filepath": "calls/a.mkv", "offset": at, "duration": 0.5} for at in (0, 0.6)])
    assert cli("transcribe", trained, manifest, "--format", "json", "--out", tmp_path / "out")[0] == 0
    first, second = (json.loads((tmp_path / f"out/a.{times}s.json").read_text()) for times in ("0-0.5", "0.6-1.1"))
    assert (first["text"], second["text"], second["offset"]) == ("ab ca", "c bac", 0.6)
    assert second["words"][0]["start"] == pytest.approx(0.6, abs=0.1)

    shutil.copy(path, folder / "copy.mkv")
    (folder / "broken.wav").write_text("not audio")
    status, out, _ = cli("check", folder)
    assert status == 2 and "broken.wav: cannot be decoded" in out and f"is a duplicate of {path}" in out


def signal_at_step_5(monkeypatch, number, times=1):
    """In the middle of the step."""

    def on_after_backward(self, trainer, *_):
        for _ in range(times * (trainer.global_step == 4)):
            signal.raise_signal(number)

    monkeypatch.setattr(Progress, "on_after_backward", on_after_backward)


@pytest.mark.parametrize(
    ("number", "times", "saved"),
    [(signal.SIGTERM, 2, 5), (signal.SIGHUP, 1, 5), (signal.SIGINT, 1, 5), (signal.SIGINT, 2, 4)],
)
def test_a_stopped_run_saves_its_step_and_ships_nothing_until_resumed(
    cli, corpus, tmp_path, monkeypatch, number, times, saved
):
    run = tmp_path / "run"
    before = signal.signal(number, signal.default_int_handler)  # a job in the background ignores SIGINT
    with monkeypatch.context() as patch:
        signal_at_step_5(patch, number, times)
        status, _, err = cli(*train_arguments(corpus, run))
    assert signal.signal(number, before) is signal.default_int_handler
    assert status == 128 + number and "--resume" in err and stored(run)["global_step"] == saved
    for model in (run, run / "best.ckpt"):
        for arguments in (
            ["export", model, "--format", "onnx", "--out", tmp_path / "export"],
            ["serve", model, "--port", "0"],
        ):
            status, _, err = cli(*arguments)
            assert status == 2 and "has not finished" in err
    assert cli("transcribe", run, corpus / "US/test0.wav")[0] == 2
    assert cli("transcribe", run / "last.ckpt", corpus / "US/test0.wav")[0] == 0
    assert cli(*train_arguments(corpus, run), "--resume")[0] == cli("transcribe", run, corpus / "US/test0.wav")[0] == 0
    train(tiny_recipe(), corpus, tmp_path / "unbroken")
    assert_same_weights(run, tmp_path / "unbroken")


def test_a_long_step_is_saved_by_the_clock(corpus, tmp_path, monkeypatch):
    steps, save = [], checkpoints.write_checkpoint
    monkeypatch.setattr(checkpoints, "_SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(
        checkpoints, "write_checkpoint", lambda path, it: steps.append(it["global_step"]) or save(path, it)
    )
    train(tiny_recipe("trainer.checkpoint_every_steps=100"), corpus, tmp_path)
    assert set(steps) == {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize(
    "others", [[], ["results.json", "labels.jsonl", "segments.jsonl"], ["last.ckpt"], ["best.ckpt"]]
)
def test_a_folder_of_the_users_own_is_never_taken_for_a_run(cli, trained, corpus, tmp_path, others):
    write_files(tmp_path, dict.fromkeys(others, "{}\n"))
    shutil.copy(trained / "recipe.yaml", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments in (train_arguments(corpus, tmp_path), ["adapt", trained, "--target", corpus, "--out", tmp_path]):
        for resume in ([], ["--resume"]):
            status, _, err = cli(*arguments, *resume)
            assert status == 2 and "holds other files" in err and "--resume" not in err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_a_stopped_script_fails_too(corpus, tmp_path, monkeypatch):
    signal_at_step_5(monkeypatch, signal.SIGTERM)
    with pytest.raises(SystemExit) as stop:
        train(tiny_recipe(), corpus, tmp_path)
    assert stop.value.code == 143


@contextmanager
def room_for(size):
    """Writes past it fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_gives_one_message(cli, corpus, tmp_path):
    with room_for(50_000):
        status, _, err = cli(*train_arguments(corpus, tmp_path))
    assert status == 2 and err.splitlines()[-1].startswith(f"Error: {tmp_path / 'last.ckpt'}: No space left")
    assert "--resume" in err and not list(tmp_path.glob(".*.partial"))


def test_a_full_disk_is_not_blamed_on_the_audio(tmp_path):
    row = Utterance(str(write_noise(tmp_path / "a.mp3", 2)), 2)
    with room_for(50_000), pytest.raises(OSError, match="No space left for a decoded copy"), seekable(row):
        pass
