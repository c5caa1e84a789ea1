"""The stages of `adapt`: what each leaves on disk, and that rounds learn from what the store says."""

import contextlib
import random
import shutil
import sys
import weakref
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from adapt_support import clips_for, request_for
from pretrained_support import save_tiny_model
from scipy import stats
from support import assert_same_weights, logged, read_rows, stored, write_noise

import speech_da
from speech_da import InputError
from speech_da.about import About
from speech_da.adaptation import adapt, judge, run, start
from speech_da.adaptation.cutting import Cutter
from speech_da.adaptation.inputs import read_given
from speech_da.adaptation.rounds import clips_of_round, surest
from speech_da.adaptation.store import PERSON, Label, LabelStore
from speech_da.adaptation.teacher import most_agreed
from speech_da.adaptation.verdict import label_free_objection
from speech_da.audio.identity import Speech, clip_id
from speech_da.config import load_recipe
from speech_da.data_prep.formats.review import Review
from speech_da.data_prep.formats.review_sheet import Decision
from speech_da.heads import CTCHead
from speech_da.intervals import jackknife_change_interval
from speech_da.manifest import Utterance, read_manifest, write_manifest
from speech_da.precision import has_fast_eight_bit
from speech_da.training import hardware
from speech_da.training.checkpoints import AtomicCheckpointIO

QUICK = ["trainer={max_steps: 6, precision: 32, accelerator: cpu}", "adapt={batch_seconds: 2, blend: 1, vad: false}"]
QUICK += ["objectives.self_training.language_model=none", "selection.rule=last", "optimizer.learning_rate=0.002"]


def test_each_round_learns_the_surer_labels_of_the_model_before_it(published, corpus, tmp_path, monkeypatch):
    taught, forward = [], CTCHead.forward

    def noting(head, encoded, batch):
        taught.append(set(batch.references))
        return forward(head, encoded, batch)

    monkeypatch.setattr(CTCHead, "forward", noting)
    settings = [*QUICK, "adapt={admit_first: 0.5, admit_last: 1}"]
    adapt(published, tmp_path, target=[corpus / "US/train.jsonl"], rounds=2, overrides=settings)
    target = {row["clip_id"] for row in read_rows(tmp_path / "segments.jsonl") if row["use"] == "target"}
    labels = [row for row in read_manifest(tmp_path / "labels.jsonl") if clip_id(row) in target]
    first, second = (
        [u for u in labels if u.model_labelled == by] for by in ("the starting model", "the model at step 3")
    )
    assert len(first) + len(second) == len(labels) and second and set(map(clip_id, first)) != set(map(clip_id, second))
    assert [row.text for row in first] == speech_da.load(published).transcripts(first)
    surer = sorted(first, key=lambda row: row.extra["doubt"])[: (len(first) + 1) // 2]
    assert set.union(*taught[:3]) <= {row.text for row in surer}
    assert set.union(*taught[3:]) <= {row.text for row in second} and len(taught) == 6
    assert set(map(clip_id, read_manifest(tmp_path / "trained-on.jsonl"))) == set(map(clip_id, surer + second))


@pytest.mark.parametrize("settings", [[], ["trainer={accumulate: 2, checkpoint_every_steps: 1, max_steps: 4}"]])
def test_a_crash_after_any_save_or_labelling_changes_nothing(published, corpus, tmp_path, monkeypatch, settings):
    options = {"target": [corpus / "CN/train.jsonl"], "rounds": 2, "overrides": [*QUICK, *settings]}
    unbroken = adapt(published, tmp_path / "unbroken", **options)
    save, add, done = AtomicCheckpointIO.save_checkpoint, LabelStore.add, set()

    def crash_once(event):
        if event not in done:
            done.add(event)
            monkeypatch.setattr(Cutter, "_clips_in", None)  # nothing may be cut a second time
            raise ZeroDivisionError

    def saving(io, checkpoint, path, storage_options=None):
        save(io, checkpoint, path)
        crash_once((checkpoint["global_step"], str(path)))

    def adding(store, maker, clips, labels):
        add(store, maker, clips, labels)
        crash_once((maker, len(clips)))

    monkeypatch.setattr(AtomicCheckpointIO, "save_checkpoint", saving)
    monkeypatch.setattr(LabelStore, "add", adding)
    results = None
    while not results:
        with contextlib.suppress(ZeroDivisionError):
            results = adapt(published, tmp_path / "broken", resume=True, **options)
    assert len(done) >= 6 and results == unbroken
    assert_same_weights(tmp_path / "broken", tmp_path / "unbroken")
    assert read_rows(tmp_path / "broken/labels.jsonl") == read_rows(tmp_path / "unbroken/labels.jsonl")


def test_rounds_end_once_they_bring_nothing(published, corpus, tmp_path):
    settings = [*QUICK, "selection.rule=label-free", "optimizer.learning_rate=1e-9"]
    found = adapt(published, tmp_path, target=[corpus / "US/train.jsonl"], rounds=6, overrides=settings)["adaptation"]
    assert [c["step"] for c in found["candidates"]] == [0, 1, 2] and found["selected_step"] == 0
    assert 60 * found["target_minutes_heard"] == pytest.approx(2 * 2, rel=0.25)  # two steps of two seconds
    assert found["target_minutes_heard"] < found["minutes"]["target"] / 2


def test_a_time_limit_sets_how_much_is_heard_and_ends_a_run_that_overruns(published, corpus, tmp_path, caplog):
    options = {"target": [corpus / "US/train.jsonl"], "time_limit": 1e-4, "resume": True}
    found = adapt(published, tmp_path, overrides=QUICK, **options)["adaptation"]
    assert stored(tmp_path)["global_step"] == 1 and "time is up at step 1 of 6" in caplog.text
    assert 0.1 <= found["minutes"]["target"] < 0.15 < found["target_minutes_given"]
    adapt(published, tmp_path, overrides=QUICK, **options | {"time_limit": 100})
    assert stored(tmp_path)["global_step"] == 6


def test_two_teachers_each_leave_their_labels(cli, published, corpus, tmp_path):
    data = ["--target", corpus / "US/train.jsonl", "--labelled", corpus / "IN/dev.jsonl", "--rounds", 2]
    poor, settings = save_tiny_model(tmp_path / "poor"), [part for each in QUICK for part in ("--set", each)]
    status, _, err = cli(
        "adapt", published, *data, "--teacher", poor, "--teacher", published, "--out", tmp_path / "r", *settings
    )
    assert status == 0, err
    makers = Counter(row["by"] for row in read_rows(tmp_path / "r/labels.jsonl"))
    taught = [row for row in read_rows(tmp_path / "r/teacher-labels.jsonl") if "text" in row]
    assert makers[str(poor)] == makers[str(published)] >= len(taught) > 10
    assert makers[PERSON] == len(read_rows(corpus / "IN/dev.jsonl"))
    assert {row["model_labelled"] for row in taught} == {str(published)}


@pytest.mark.parametrize(
    ("texts", "guess", "best"),
    [(["a cat", "The hat.", "the hat"], "a cat", 0), (["a cat", "the hat"], "THE HAD", 1), ([None, "b"], "", 1)],
)
def test_the_label_nearest_to_all_the_others_is_taken(texts, guess, best):
    assert most_agreed(texts, guess) == best


@pytest.mark.parametrize("options", [{"rounds": 2}, {"rounds": 0}, {"time_limit": 0}, {"time_limit": float("nan")}])
def test_rounds_need_audio_and_limits_must_be_positive(published, corpus, tmp_path, options):
    with pytest.raises(InputError, match=next(iter(options)).replace("_", "-")):
        adapt(published, tmp_path / "run", labelled=[corpus / "CN/train.jsonl"], **options)
    assert not (tmp_path / "run").exists()


def test_the_store_only_grows_survives_a_torn_line_and_keeps_unknown_fields(tmp_path):
    def store(start_digest="a"):
        return LabelStore(tmp_path, About(start_digest=start_digest), load_recipe("adapt/pretrained"))

    write_noise(tmp_path / "a.wav")
    (tmp_path / "m.jsonl").write_text('{"audio_filepath": "a.wav", "duration": 1, "id": 7, "Room": {"é": [1]}}\n')
    (clip,), path = read_manifest(tmp_path / "m.jsonl"), tmp_path / "labels.jsonl"
    write_manifest(tmp_path / "again.jsonl", [clip])
    assert read_rows(tmp_path / "again.jsonl")[0]["Room"] == {"é": [1]}
    store().add("a model", [clip], [Label("one", 0.5)])
    before = path.read_bytes()
    path.write_bytes(before + before[:40])
    store().add(PERSON, [clip], [Label("won")])
    assert path.read_bytes().startswith(before)
    assert [(r["by"], r["text"], r["id"]) for r in read_rows(path)] == [("a model", "one", 7), (PERSON, "won", 7)]
    assert store().labels("a model", [clip], open_model=None) == [Label("one", 0.5)]
    assert not store("another model").has_all("a model", [clip])


def test_speakers_take_turns_and_a_copy_is_cut_once(tmp_path):
    rows = [Utterance(str(write_noise(tmp_path / f"{n}.wav")), 1, speaker=name) for n, name in enumerate("aaabcb")]
    rows.append(replace(rows[3], audio_filepath=str(shutil.copy(rows[3].audio_filepath, tmp_path / "copy.wav"))))
    speakers = [clip.speaker for clip in Cutter(15, random.Random(0), vad=False)(rows)]
    assert sorted(speakers[:3]) == list("abc") and sorted(speakers) == list("aaabbc")


def test_rounds_take_new_clips_before_any_comes_again():
    clips = [Utterance(name, 1) for name in "abcde"]
    assert ["".join(u.audio_filepath for u in clips_of_round(clips, n, 2)) for n in range(3)] == ["ab", "cd", "ea"]
    assert all(len(clips_of_round(clips, n, 7)) == 5 for n in range(3))
    labels = [Label("a", 3), Label(None, 0), Label("c", 1), Label("", 0), Label("e", 2)]
    assert [text for _, text in surest(clips, labels, 0.4)] == ["c", "e"]


def test_the_interval_over_equal_speakers_is_students():
    before, after = np.random.default_rng(0).integers(0, 9, (2, 12))
    found = jackknife_change_interval([(n, 10) for n in before], [(n, 10) for n in after], [*range(6)] * 2)
    expected = stats.ttest_rel(*((errors[:6] + errors[6:]) / 20 for errors in (after, before))).confidence_interval()
    assert found == pytest.approx(list(expected))


def test_a_review_trains_on_its_corrections_and_never_on_what_it_set_aside(cli, published, corpus, tmp_path):
    audio, folder = corpus / "US/train.jsonl", tmp_path / "review"
    assert cli("review", published, audio, "--out", folder, "--minutes", 0.2, "--no-vad", "--sheet")[0] == 0
    with Review.changing(folder) as review:
        aside = [clip for clip, row in review.queue.items() if row.extra.get("set_aside")]
        picked = [clip for clip in review.queue if clip not in aside]
        for clip in aside[1:] + picked[1:]:
            review.decide(clip, Decision("checked", "a b"))
    results = adapt(published, tmp_path / "run", labelled=[folder], target=[audio], rounds=1, overrides=QUICK)
    assert len(results["utterances"]) == len(aside) - 1 > 0
    rows = read_manifest(tmp_path / "run/trained-on.jsonl")
    assert {clip_id(row) for row in rows if not row.model_labelled} == set(picked[1:])
    used = {
        row["clip_id"] for row in read_rows(tmp_path / "run/segments.jsonl") if row["use"] in ("target", "held_out")
    }
    assert used and not used & set(aside)
    replayed = clips_for("selection.rule=target-dev", "adapt.source_ratio=99", labelled=[folder], source=[audio]).source
    assert replayed and not set(map(clip_id, replayed)) & set(aside)
    by_manifest = read_given(request_for(labelled=[folder / "labelled.jsonl"]), Speech())
    assert (len(by_manifest.labelled), len(by_manifest.dev)) == (len(picked) - 1, len(aside) - 1)
    assert (
        cli("review", tmp_path / "run", audio, "--out", tmp_path / "next", "--minutes", 0.1, "--no-vad", "--sheet")[0]
        == 0
    )
    assert not Review(tmp_path / "next").queue.keys() & review.queue.keys()


def test_a_large_model_trains_in_8_bits_stores_floats_and_is_freed_before_judging(corpus, tmp_path, monkeypatch):
    model, encoders, make_plan = save_tiny_model(tmp_path / "model", "granite"), [], run.make_plan

    def noting(request):
        made, clips, network = make_plan(request)
        encoders.append((made.eight_bit, weakref.ref(network.encoder)))
        return made, clips, network

    monkeypatch.setattr(start, "is_large", lambda model: True)
    monkeypatch.setattr(hardware, "has_fast_bfloat16", lambda device: False)
    monkeypatch.setattr(run, "make_plan", noting)
    monkeypatch.setattr(
        run, "judge", lambda *given: pytest.fail("It is held.") if encoders[-1][1]() else judge.judge(*given)
    )
    for precision in ("32", "auto"):
        settings = [*QUICK, "logging.every_steps=1", f"trainer={{max_steps: 3, precision: {precision}}}"]
        adapt(model, tmp_path / precision, labelled=[corpus / "CN/train.jsonl"], overrides=settings)
    assert [eight_bit for eight_bit, _ in encoders] == [False, has_fast_eight_bit("cpu")]
    full, narrow = (logged(tmp_path / precision, "train/ctc_loss") for precision in ("32", "auto"))
    assert len(full) == 3 and narrow == pytest.approx(full, rel=0.02)
    frozen = [
        {k: v for k, v in stored(tmp_path / p, "best.ckpt")["state_dict"].items() if "adapter" not in k}
        for p in ("32", "auto")
    ]
    torch.testing.assert_close(*frozen, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("score", "instability", "changes", "cause"),
    [
        ((-7, 1), (-5, 2), (30, 5, 5), None),
        ((-7, -1), None, (30, 5, 5), None),
        ((-7, -1), (-3, 5), (30, 5, 5), None),  # a word or two is chance
        ((-7, -1), (-1, 7), (30, 5, 5), "slowed"),
        ((-1, 7), (-5, -2), (30, 5, 5), "learned nothing"),
        ((-13, 14), (-99, 63), (24, 9, 3), None),  # on 135 words, this checkpoint halved the errors
        ((-13, 14), (-3, 5), (24, 9, 3), "learned nothing"),
        ((0, 0), (0, 0), (0, 0, 0), "learned nothing"),
        (None, None, (30, 5, 5), "learned nothing"),
        ((-7, -1), (-5, -2), (10, 25, 2), "23 fewer"),  # both measures fall as a model drops the hard words
        ((-7, -1), (-5, -2), (2, 2, 0), None),
    ],
)
def test_without_transcripts_a_checkpoint_is_rejected_for_harm_beyond_chance(score, instability, changes, cause):
    figures = {"label_free_change_ci": score, "instability_change_ci": instability, "collapse": None}
    words = dict(zip(("replaced", "dropped", "added"), changes, strict=True), words=600)
    objection = label_free_objection(figures | {"start_words": words})
    assert cause in objection if cause else objection is None


def test_frozen_weights_held_in_bfloat16_train_and_are_stored_as_if_they_were_not(corpus, tmp_path, monkeypatch):
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("This processor has no bfloat16.")
    model, narrow, kinds = save_tiny_model(tmp_path / "model", "granite"), start.narrow_frozen_weights, set()
    transformers.AutoModelForCTC.from_pretrained(model, dtype=torch.bfloat16).save_pretrained(model)

    def noting(network):
        kinds.update(weight.dtype for weight in narrow(network))
        return narrow(network)

    for name, way in (("narrow", noting), ("wide", lambda network: set())):
        monkeypatch.setattr(sys.modules["speech_da.adaptation.judge"], "narrow_frozen_weights", way)
        monkeypatch.setattr(start, "narrow_frozen_weights", way)
        settings = [*QUICK, "selection.rule=last", "trainer={max_steps: 3, precision: bf16-mixed}"]
        adapt(model, tmp_path / name, labelled=[corpus / "CN/train.jsonl"], overrides=settings)
    assert kinds == {torch.bfloat16}
    torch.testing.assert_close(*(stored(tmp_path / name, "best.ckpt")["state_dict"] for name in ("narrow", "wide")))
