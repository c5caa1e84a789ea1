"""Files that earlier releases wrote must go on opening."""

import json
import os
import shutil
from pathlib import Path

import pytest
from stored_support import output_of
from support import stored

from speech_da import checkpoint
from speech_da.audio.identity import sound_id
from speech_da.config import load_recipe
from speech_da.data_prep.formats.review import Review, read_review
from speech_da.evaluation import results
from speech_da.evaluation.tables import format_results
from speech_da.report import write_evaluation_report
from speech_da.review import rounds
from speech_da.training import train

STORED = Path(__file__).parent / "stored"


def each(pattern):
    paths = sorted(STORED.glob(f"format-*/{pattern}"))
    assert paths, pattern
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(STORED)))


def test_every_format_version_has_its_files():
    latest = max(checkpoint.FORMAT_VERSION, results.FORMAT_VERSION)
    assert {path.name for path in STORED.glob("format-*")} == {f"format-{n}" for n in range(1, latest + 1)}


@each("*/expected.json")
def test_a_model_computes_what_it_did(path, monkeypatch):
    monkeypatch.chdir(path.parents[1])
    expected = json.loads(path.read_text())
    output = output_of(path.parent, expected["input"])
    assert output == {"text": expected["text"], "numbers": pytest.approx(expected["numbers"], abs=1e-3)}


@each("pieces/last.ckpt")
def test_a_last_checkpoint_finds_its_frozen_weights(path, monkeypatch):
    monkeypatch.chdir(path.parents[1])
    expected = json.loads(path.with_name("expected.json").read_text())
    assert output_of(path, expected["input"])["numbers"] == pytest.approx(expected["numbers"], abs=1e-3)


@each("*/results.json")
def test_results_are_shown(path, tmp_path, monkeypatch):
    monkeypatch.chdir(path.parents[1])
    document = json.loads(path.read_text())
    headline = next(document["overall"][key] for key in ("wer", "accuracy", "f1") if key in document["overall"])
    assert f"{100 * headline:.1f}" in format_results(document)
    if "wer" in document["overall"]:
        write_evaluation_report(document, tmp_path / "report.html", "model")
        assert f"{100 * headline:.1f}" in (tmp_path / "report.html").read_text()


@each("*/recipe.yaml")
def test_a_recipe_keeps_its_values(path):
    def holds(now, then):
        return all(holds(now[key], value) for key, value in then.items()) if isinstance(then, dict) else now == then

    assert holds(load_recipe(path).model_dump(mode="json"), stored(path.parent, "best.ckpt")["speech_da"]["recipe"])


@each("speech/last.ckpt")
def test_a_run_resumes_on_its_corpus(path, tmp_path):
    run = shutil.copytree(path.parent, tmp_path / "run")
    train(load_recipe(run / "recipe.yaml", ["trainer.max_steps=3"]), path.parents[1] / "corpus", run, resume=True)
    assert (stored(path.parent)["global_step"], stored(run)["global_step"]) == (2, 3)


@pytest.mark.skipif(os.name == "nt", reason="clips are known by their absolute paths, which here have no drive")
@pytest.mark.parametrize("version", range(1, rounds.FORMAT_VERSION + 1))
def test_a_review_keeps_every_decision(version):
    folder = STORED / f"review-{version}"
    train_rows, dev_rows, _ = read_review(folder)
    assert [row.text for row in train_rows] == ["The cat sat down.", "by the café"]  # from the page, and the sheet
    assert [row.text for row in dev_rows] == ["on a mat"]
    review = Review(folder)
    assert review.decision(list(review.queue)[3]).status == "unusable"
    assert len({sound_id(row) for row in train_rows + dev_rows}) == 3  # though the audio is not here
    assert rounds.reviews_before(folder) == []
