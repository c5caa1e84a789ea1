"""A stopped `adapt` goes on as the run that it was, whatever has happened around it."""

import shutil
import signal
from pathlib import Path

import pytest
from support import assert_same_weights, edit_rows, read_rows, stored, write_noise

import speech_da
from speech_da import InputError
from speech_da.adaptation import adapt
from speech_da.config import load_recipe
from speech_da.evaluation import evaluate
from speech_da.manifest import read_manifest
from speech_da.training.progress import Progress

QUICK = ["trainer={max_steps: 6, precision: 32, accelerator: cpu}", "adapt={batch_seconds: 2, vad: false, rounds: 2}"]
QUICK += ["objectives.self_training.language_model=none", "selection.rule=last", "optimizer.learning_rate=0.002"]


@pytest.fixture
def stopped(published, own_corpus, tmp_path, monkeypatch):
    """A run that SIGTERM stopped in the middle of its first round, with its options."""
    for manifest in own_corpus.glob("US/*.jsonl"):
        manifest.unlink()
    options = {"target": [own_corpus / "US"], "labelled": [own_corpus / "CN/train.jsonl"], "overrides": QUICK}

    def stop(self, trainer, *_):
        if trainer.global_step == 1:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Progress, "on_after_backward", stop)
        adapt(published, tmp_path / "run", **options)
    assert stored(tmp_path / "run")["global_step"] == 2 and not (tmp_path / "run/best.ckpt").exists()
    return tmp_path / "run", options


def test_new_calls_and_moved_or_renamed_ones_change_nothing(stopped, published, own_corpus, tmp_path):
    run, options = stopped
    unbroken = adapt(published, tmp_path / "unbroken", **options)
    write_noise(own_corpus / "US/0-new.wav")
    for number, path in enumerate(own_corpus.glob("US/train1*.wav")):
        path.rename(path.with_name(f"renamed{number}.wav"))
    moved = own_corpus.rename(tmp_path / "archive")
    resumed = adapt(published, run, target=[moved / "US"], labelled=[moved / "CN/train.jsonl"], resume=True)
    assert resumed["adaptation"]["candidates"] == unbroken["adaptation"]["candidates"]
    for name in ("last.ckpt", "best.ckpt"):
        assert_same_weights(run, tmp_path / "unbroken", name)


def test_a_refusal_names_its_cause_and_changes_no_file(stopped, published, trained, own_corpus):
    run, options = stopped
    before = {path: path.read_bytes() for path in run.rglob("*.*") if path.name != ".lock"}

    def refusal(**changes):
        with pytest.raises(InputError) as error:
            adapt(published, run, resume=True, **options | changes)
        return str(error.value)

    assert "is not in --target" in refusal(target=[own_corpus / "IN/train.jsonl"])
    assert "without this --dev" in refusal(dev=[own_corpus / "IN/dev.jsonl"])
    assert "no --teacher" in refusal(teacher=trained)
    assert "another --method" in refusal(methods=["self-training+reconstruction"])
    assert "seed was 0" in refusal(overrides=["seed=1"])
    edit_rows(own_corpus / "CN/train.jsonl", text="a")
    assert "has another transcript" in refusal()
    assert before == {path: path.read_bytes() for path in run.rglob("*.*") if path.name != ".lock"}


def test_a_run_can_be_ended_where_it_stopped_and_then_made_longer(stopped, published):
    run, options = stopped

    def steps(most):
        results = adapt(published, run, resume=True, **options | {"overrides": [f"trainer.max_steps={most}"]})
        return [candidate["step"] for candidate in results["adaptation"]["candidates"]]

    assert steps(2) == [0, 2]
    written = (run / "best.ckpt").stat().st_mtime_ns
    assert steps(2) == [0, 2] and (run / "best.ckpt").stat().st_mtime_ns == written
    assert steps(7) == [0, 3, 6, 7] and load_recipe(run / "recipe.yaml").optimizer.learning_rate == 0.002


@pytest.mark.parametrize("name", ["self-training", "transcripts"])
def test_a_run_that_the_last_release_stopped_goes_on_with_the_same_judges(name, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "stored/stopped-2", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for manifest in tmp_path.glob("*/*.jsonl"):  # they hold absolute paths, which were stored under a stand-in
        manifest.write_text(manifest.read_text().replace("/stopped-2", tmp_path.as_posix()))
    run, rows = Path(name), read_manifest("calls.jsonl")
    listed = read_rows(run / ("segments.jsonl" if name == "self-training" else "trained-on.jsonl"))
    learned = {Path(row["audio_filepath"]).name for row in listed if row.get("use", "target") == "target"}
    flagged = evaluate(speech_da.load(run / "last.ckpt"), rows)["utterances"]
    assert {Path(row["audio_filepath"]).name for row in flagged if row["trained_on"]} == learned
    data = {"target" if name == "self-training" else "labelled": ["calls.jsonl"]}
    results = adapt("start", run, resume=True, **data)
    assert [candidate["step"] for candidate in results["adaptation"]["candidates"]] == [0, 3, 4]
    judges = [u for u in read_manifest(run / "segments.jsonl") if u.extra["use"] in ("held_out", "dev")]
    assert {Path(u.audio_filepath).name for u in judges} == {Path(u.audio_filepath).name for u in rows} - learned
    assert (
        adapt("start", run, resume=True, overrides=["trainer.max_steps=5"], **data)["adaptation"]["selected_step"] == 5
    )
