"""What judges a model was never trained on, and a model that was measured to be worse is never kept."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from adapt_support import clips_for
from support import edit_rows, read_rows, stored, write_files, write_noise, write_rows

import speech_da
from speech_da import InputError
from speech_da.adaptation import adapt, candidates
from speech_da.adaptation.inputs import read_recordings
from speech_da.adaptation.summary import format_summary
from speech_da.adaptation.verdict import Verdict
from speech_da.config import load_recipe
from speech_da.data_prep.formats.review import Review
from speech_da.data_prep.formats.review_sheet import Decision
from speech_da.evaluation import evaluate
from speech_da.evaluation.results import summarise
from speech_da.export import export
from speech_da.manifest import Utterance, read_manifest, write_manifest
from speech_da.text.scoring import score_transcript

QUICK = ["trainer={max_steps: 4, precision: 32, accelerator: cpu}", "adapt={batch_seconds: 2, vad: false}"]
QUICK += ["objectives.self_training.language_model=none"]
LAST = [*QUICK, "selection.rule=last"]


def sounds(rows):
    """By the samples themselves, and not by our ids."""
    return {soundfile.read(row.audio_filepath)[0].tobytes() for row in rows}


def lessons(run):
    return read_manifest(run / "trained-on.jsonl")


def test_evaluate_scores_what_was_trained_on_apart(cli, trained, corpus, tmp_path):
    copy = shutil.copytree(corpus / "US", tmp_path / "elsewhere")
    new, old = read_manifest(copy / "test.jsonl"), read_manifest(copy / "train.jsonl")[:4]
    write_manifest(mixed := tmp_path / "mixed.jsonl", [replace(u, text="c c c") for u in old] + new)
    _, out, _ = cli("evaluate", trained, mixed, "--json", tmp_path / "r.json", "--report", tmp_path / "r.html")
    results = json.loads((tmp_path / "r.json").read_text())
    assert results["overall"] == evaluate(speech_da.load(trained), new)["overall"] | {
        "ctc_loss": results["overall"]["ctc_loss"],
        "ctc_loss_ci": results["overall"]["ctc_loss_ci"],
    }
    assert results["trained_on"]["utterances"] == 4 and results["trained_on"]["wer"] > 0.5
    assert [row["trained_on"] for row in results["utterances"]] == [True] * 4 + [False] * 6
    assert re.search(r"^trained on +4 ", out, re.MULTILINE)
    assert all("4 of the 10 clips were trained on" in text for text in (out, (tmp_path / "r.html").read_text()))
    assert "overall (trained on)" in cli("evaluate", trained, copy / "train.jsonl")[1]
    edit_rows(copy / "test.jsonl", speaker="us-TRAIN-0")
    assert "Same speaker: 6 of the 6" in cli("evaluate", trained, copy / "test.jsonl")[1]


def test_an_export_and_a_baseline_know_what_they_were_trained_on(trained, published, corpus, tmp_path):
    export(trained, tmp_path / "onnx")
    rows = read_manifest(corpus / "US/train.jsonl")[:2] + read_manifest(corpus / "US/test.jsonl")
    for model, baseline in ((tmp_path / "onnx", published), (published, trained)):
        results = evaluate(speech_da.load(model), rows, speech_da.load(baseline))
        assert (results["trained_on"]["utterances"], results["overall"]["utterances"]) == (2, 6)
    assert not json.loads((tmp_path / "onnx/learned.json").read_text())["speakers"]


def test_tuning_refuses_copies_of_the_clips_that_are_scored(cli, trained, corpus, tmp_path):
    write_files(tmp_path, {"text.txt": "ab ca\nabc a\n"})
    assert cli("lm", tmp_path / "text.txt", "--out", tmp_path / "lm.arpa")[0] == 0
    tune = shutil.copytree(corpus / "US", tmp_path / "copy") / "test.jsonl"
    status, _, err = cli("evaluate", trained, corpus / "US/test.jsonl", "--lm", tmp_path / "lm.arpa", "--tune", tune)
    assert status == 2 and "tuned on 6 of the clips that are scored" in err


def test_clips_without_speakers_are_resampled_by_recording():
    rows = [Utterance(f"{n // 20}.wav", 1, n, text="a b") for n in range(60)]
    scores = [score_transcript("a b", "a b" if n < 40 else "x y", 0) for n in range(60)]
    nameless = summarise(rows, scores, None)["overall"]
    named = summarise([replace(u, speaker=u.audio_filepath) for u in rows], scores, None)["overall"]
    assert nameless["resampled"] == "recordings" and nameless["wer_ci"] == named["wer_ci"] == [0, 1]


def test_copies_of_dev_and_its_speakers_are_not_trained_on(published, own_corpus, tmp_path):
    everything, picked = own_corpus / "US/train.jsonl", shutil.copytree(own_corpus / "US", tmp_path / "picked")
    rows = read_rows(everything)
    write_rows(picked / "dev.jsonl", [rows[0] | {"speaker": None}, rows[1]])
    data = {"target": [everything], "labelled": [everything], "source": [everything], "dev": [picked / "dev.jsonl"]}
    results = adapt(published, tmp_path / "run", overrides=LAST, **data)
    assert not sounds(lessons(tmp_path / "run")) & sounds(read_manifest(picked / "dev.jsonl"))
    assert rows[1]["speaker"] not in {u.speaker for u in lessons(tmp_path / "run")}
    assert "same speaker" not in format_summary(results).lower()


def test_one_persons_audio_works_and_says_same_speaker(published, own_corpus, tmp_path):
    edit_rows(manifest := own_corpus / "US/train.jsonl", speaker="Ana")
    results = adapt(published, tmp_path / "run", target=[manifest], overrides=LAST)
    judges = [u for u in read_manifest(tmp_path / "run/segments.jsonl") if u.extra["use"] == "held_out"]
    assert judges and not sounds(judges) & sounds(lessons(tmp_path / "run"))
    assert all("same speaker" in text for text in (format_summary(results), (tmp_path / "run/report.html").read_text()))


def test_adapt_review_and_adapt_is_judged_on_speech_that_neither_run_learned(cli, published, own_corpus, tmp_path):
    edit_rows(calls := own_corpus / "US/train.jsonl", speaker=None)
    adapt(published, tmp_path / "first", target=[calls], overrides=[*LAST, "trainer.max_steps=12"])
    assert cli("review", tmp_path / "first", calls, "--out", tmp_path / "review", "--no-vad", "--sheet")[0] == 0
    with Review.changing(tmp_path / "review") as review:
        for clip in review.queue:
            review.decide(clip, Decision("checked", "a b"))
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    results = adapt(moved, tmp_path / "second", labelled=[tmp_path / "review"], overrides=LAST)
    judges = [Utterance(row["audio_filepath"], 1) for row in results["utterances"]]
    assert len(lessons(moved)) > 20 and not sounds(judges) & sounds(lessons(moved) + lessons(tmp_path / "second"))
    with pytest.raises(InputError, match="was trained on all of it"):  # two runs ago
        adapt(tmp_path / "second", tmp_path / "third", target=[calls], dev=[moved / "trained-on.jsonl"], overrides=LAST)


def test_a_folder_gives_nothing_that_its_dev_and_test_manifests_list(own_corpus, tmp_path):
    train = {accent: sounds(read_manifest(own_corpus / accent / "train.jsonl")) for accent in ("US", "CN", "IN")}
    shutil.copy(own_corpus / "CN/test0.wav", own_corpus / "CN/innocent.wav")
    unlisted = sounds([Utterance(str(write_noise(own_corpus / "CN/new.wav")), 1)])
    assert sounds(read_recordings([own_corpus])) == set.union(*train.values())
    assert sounds(read_recordings([own_corpus / "CN"])) == train["CN"] | unlisted
    assert sounds(read_recordings([tmp_path])) == set.union(*train.values(), unlisted)
    assert len(read_recordings([own_corpus / "CN/test.jsonl"])) == 6


@pytest.mark.parametrize("has_dev", [False, True])
def test_no_rise_in_errors_passes_however_small_and_whatever_the_metric(has_dev):
    verdict = Verdict.of(load_recipe("adapt/conformer", ["selection={rule: target-dev, metric: ctc_loss}"]), has_dev)
    start = {"wer": 0.1, "ctc_loss": 9.0, "source_wer": 0.05}
    assert "rose from 10.0% to 10.1%" in verdict.objection(start, start | {"wer": 0.101, "ctc_loss": 1.0})
    assert not verdict.objection(start, start | {"source_wer": 0.06})
    assert "--source" in verdict.objection(start, start | {"wer": 0.01, "source_wer": 0.08})
    assert not verdict.objection(start, start | {"source_wer": 0.08, "source_is_model_labelled": True})


def swapped(manifest):
    """Transcripts that teach a model to hear b for a, and a for b."""
    rows = [{**row, "text": row["text"].translate({97: "b", 98: "a"})} for row in read_rows(manifest)]
    write_rows(path := manifest.with_name(f"swapped-{manifest.name}"), rows)
    return path


HARD = [*QUICK, "trainer.max_steps=60", "optimizer.learning_rate=0.02", "adapt.source_ratio=0.01"]


def test_a_checkpoint_that_forgets_the_source_is_rejected(published, own_corpus, tmp_path):
    data = {"labelled": [swapped(own_corpus / "CN/train.jsonl")], "dev": [swapped(own_corpus / "CN/dev.jsonl")]}
    results = adapt(published, tmp_path / "run", source=[own_corpus / "US/train.jsonl"], overrides=HARD, **data)
    start, *_, last = results["adaptation"]["candidates"]
    assert last["wer"] < start["wer"] and last["source_wer"] > start["source_wer"] + 0.3
    assert results["adaptation"]["selected_step"] == 0 and "its WER on --source rose" in format_summary(results)


def test_a_checkpoint_that_wins_on_the_sample_but_loses_on_all_of_dev_is_rejected(
    published, own_corpus, tmp_path, monkeypatch
):
    sample = read_manifest(swapped(own_corpus / "CN/dev.jsonl"))
    monkeypatch.setattr(candidates, "dev_sample", lambda dev, plan: sample)
    data = {"labelled": [swapped(own_corpus / "CN/train.jsonl")], "dev": [own_corpus / "US/dev.jsonl"]}
    results = adapt(published, tmp_path / "run", overrides=HARD, **data)
    assert "on all of dev rose" in format_summary(results) and results["overall"]["change"]["wer"] == 0
    kept, start = (stored(model, "best.ckpt")["state_dict"] for model in (tmp_path / "run", published))
    assert all(start[name].equal(weight) for name, weight in kept.items())


def test_trained_on_lists_only_what_the_kept_model_learned_and_can_be_replayed(
    published, corpus, tmp_path, monkeypatch
):
    may, june = {"target": [corpus / "US/train.jsonl"], "rounds": 2}, {"target": [corpus / "CN/train.jsonl"]}
    for kept, makers in ((0, set()), (2, {"the starting model"})):
        run = tmp_path / str(kept)
        with monkeypatch.context() as patch:
            patch.setattr(Verdict, "objection", lambda _, start, now, kept=kept: "of this test" * (now["step"] > kept))
            assert adapt(published, run, overrides=LAST, **may)["adaptation"]["selected_step"] == kept
        rows = read_rows(run / "trained-on.jsonl")
        assert {row["model_labelled"] for row in rows} == makers
        everything = read_manifest(corpus / "US/train.jsonl")
        assert sum(u in speech_da.load(run).learned for u in everything) == len(rows)
        results = adapt(run, tmp_path / f"june{kept}", source=[run / "trained-on.jsonl"], overrides=LAST, **june)
        assert ("Forgetting" in format_summary(results)) == bool(kept)


def test_noise_is_refused_but_words_that_the_detector_misses_are_not(cli, published, corpus, tmp_path):
    time = np.arange(48000) / 16000
    for number in range(6):
        write_noise(tmp_path / f"hiss/{number}.wav", 3)
        soundfile.write(write_noise(tmp_path / f"hum/{number}.wav"), 0.1 * np.sin((300 + 9 * number) * time), 16000)
    settings = ["--set", "trainer.max_steps=1", "--out", tmp_path / "run"]
    for folder in ("hiss", "hum"):
        status, _, err = cli("adapt", published, "--target", tmp_path / folder, *settings)
        assert status == 2 and "No speech was found" in err and not (tmp_path / "run").exists()
    assert cli("adapt", published, "--target", corpus / "US/train.jsonl", *settings)[0] == 0


def test_with_transcripts_to_judge_by_no_audio_is_held_out_besides(corpus):
    data = {"target": [corpus / "US/train.jsonl"], "dev": [corpus / "CN/dev.jsonl"]}
    clips = clips_for("adapt.vad=false", "selection.rule=target-dev", **data)
    assert (len(clips.target), len(clips.held_out), len(clips.dev)) == (31, 0, 5)
