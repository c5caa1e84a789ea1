"""`adapt` as users run it: a real model, real accented speech, no transcripts, and the built-in language model."""

from conftest import real_data

from speech_da.adaptation import adapt
from speech_da.evaluation import evaluate
from speech_da.inference import Recognizer
from speech_da.manifest import read_manifest, write_manifest

MODEL = "facebook/wav2vec2-base-960h"


def test_self_training_lowers_a_real_models_wer(tmp_path):
    """It is scored on the audio that it learned from, whose text it never sees: a few steps cannot reach further."""
    rows = [u for u in read_manifest(real_data("speech/sentences").resolve() / "CN/dev.jsonl") if u.duration < 3][:9]
    write_manifest(tmp_path / "clips.jsonl", rows)
    settings = ["trainer={max_steps: 10, validate_every_steps: 10, checkpoint_every_steps: 10, accelerator: cpu}"]
    settings += ["adapt={weights: top, top_layers: 2, batch_seconds: 5, blend: 1}", "selection.rule=last"]
    settings += ["optimizer.learning_rate=3e-4", "augment={frequency_masks: 0, time_masks: 0}"]
    run = adapt(MODEL, tmp_path / "run", target=[tmp_path / "clips.jsonl"], overrides=settings)["adaptation"]
    assert "language model" in run["label_free_score"] and run["minutes"]["labelled"] == 0
    overall = evaluate(Recognizer.load(tmp_path / "run"), rows, Recognizer.load(MODEL))["overall"]
    assert overall["wer"] < 0.9 * overall["baseline"]["wer"], overall
