"""`adapt` as users run it: a real model, real accented speech, no transcripts, and the built-in language model."""

from dataclasses import replace

from conftest import real_data

from speech_da.adaptation import adapt
from speech_da.evaluation import evaluate
from speech_da.inference import Recognizer
from speech_da.manifest import read_manifest, write_manifest

MODEL = "facebook/wav2vec2-base-960h"


def test_self_training_lowers_a_real_models_wer(tmp_path):
    """It is scored on the audio that it learned from, whose text it never sees: a few steps cannot reach further."""
    manifest = read_manifest(real_data("speech/sentences").resolve() / "CN/dev.jsonl")
    *rows, held_out = [u for u in manifest if u.duration < 3.2][:6]
    write_manifest(target := tmp_path / "clips.jsonl", rows)
    write_manifest(dev := tmp_path / "dev.jsonl", [replace(held_out, text=None)])
    settings = ["trainer={max_steps: 40, accelerator: cpu}", "selection.rule=last", "optimizer.learning_rate=3e-4"]
    settings += ["adapt={weights: top, top_layers: 2, batch_seconds: 3, blend: 1, admit_first: 1}"]
    settings += ["augment={frequency_masks: 0, time_masks: 0}", "objectives.self_training.max_disagreement=1"]
    run = adapt(MODEL, tmp_path / "run", target=[target], dev=[dev], rounds=1, overrides=settings)["adaptation"]
    assert "language model" in run["label_free_score"] and run["minutes"]["labelled"] == run["minutes"]["dev"] == 0
    overall = evaluate(Recognizer.load(tmp_path / "run"), rows, Recognizer.load(MODEL))["overall"]
    assert overall["wer"] < 0.9 * overall["baseline"]["wer"], overall
