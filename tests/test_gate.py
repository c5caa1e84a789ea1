"""`make gate`: the product's promise, kept by default `adapt` on a real model. It takes several minutes."""

import json
import subprocess

import pytest
from support import command

from speech_da.data_prep.corpora.synthetic import REQUESTS, make_synthetic_corpus
from speech_da.errors import InputError
from speech_da.manifest import read_manifest
from speech_da.models.huggingface import model_kind

MODEL = "ibm-granite/granite-speech-5.0-470m-turboctc"


@pytest.mark.gate
def test_default_adapt_on_audio_alone_helps_voices_and_sentences_that_it_never_heard(tmp_path):
    try:
        model_kind(MODEL)
    except InputError:
        pytest.skip(f"The hub does not give {MODEL}.")
    make_synthetic_corpus(tmp_path, lambda: None, REQUESTS)
    train, test = (tmp_path / f"IN/{split}.jsonl" for split in ("train", "test"))
    for field in ("speaker", "text"):
        heard, unseen = ({getattr(row, field) for row in read_manifest(path)} for path in (train, test))
        assert not heard & unseen
    # A bare folder, as users have: no transcripts, no speakers and no settings.
    subprocess.run(command("adapt", MODEL, "--target", tmp_path / "IN/train", "--out", tmp_path / "run"), check=True)
    scores = tmp_path / "scores.json"
    subprocess.run(command("evaluate", tmp_path / "run", test, "--baseline", MODEL, "--json", scores), check=True)
    results = json.loads(scores.read_text())
    overall = results["overall"]
    assert "trained_on" not in results
    assert overall["wer"] < 0.85 * overall["baseline"]["wer"] and overall["change"]["wer_ci"][1] < 0, overall
