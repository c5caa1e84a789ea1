import contextlib
import json
import shutil
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import torch
from adapt_support import clips_for, request_for
from pretrained_support import save_tiny_model
from support import assert_same_weights, edit_rows, logged, read_rows, say, stored, write_rows

import speech_da
from speech_da import InputError
from speech_da.adaptation import adapt
from speech_da.adaptation.evidence import Evidence, against, collapse
from speech_da.adaptation.inputs import Given
from speech_da.adaptation.mixture import Mixture
from speech_da.adaptation.segment import Clips
from speech_da.adaptation.settings import recipe_for
from speech_da.adaptation.verdict import Verdict
from speech_da.config import load_recipe
from speech_da.manifest import Utterance, seconds
from speech_da.models.build import load_network
from speech_da.training.checkpoints import AtomicCheckpointIO
from speech_da.training.pseudo_labels import CTCLabeller

QUICK = ["trainer={max_steps: 4, precision: 32, accelerator: cpu}", "adapt.batch_seconds=2", "logging.every_steps=1"]
QUICK += ["objectives.self_training.language_model=none", "augment.frequency_mask_bins=4", "adapt.vad=false"]
LAST = [*QUICK, "selection.rule=last", "optimizer.learning_rate=0.001"]


def flags(settings):
    return [part for setting in settings for part in ("--set", setting)]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def shifted(corpus, tmp_path_factory):
    """The US sentences at a pitch that the trained model has never heard."""
    folder = tmp_path_factory.mktemp("shifted")
    for split in ("train", "dev", "test"):
        rows = read_rows(corpus / "US" / f"{split}.jsonl")
        for row in rows:
            soundfile.write(folder / row["audio_filepath"], say(row["text"], pitch=1.3), 16000)
        write_rows(folder / f"{split}.jsonl", [{**row, "accent": "high"} for row in rows])
    return folder


def test_transcribed_minutes_cut_measured_wer(cli, published, shifted, corpus, tmp_path):
    data = [
        "--labelled",
        shifted / "train.jsonl",
        "--dev",
        shifted / "dev.jsonl",
        "--source",
        corpus / "US/train.jsonl",
    ]
    settings = flags([*QUICK, "trainer.max_steps=80", "optimizer.learning_rate=0.01", "augment.frequency_masks=0"])
    status, out, err = cli("adapt", published, *data, "--out", tmp_path, *settings)
    assert status == 0 and "Baseline WER" in out and "not unsupervised" in out
    assert err.index("Expected time") < err.index("Step 0 of 80")
    dev = json.loads((tmp_path / "results.json").read_text())["overall"]
    assert dev["wer"] < dev["baseline"]["wer"] / 2 and dev["change"]["ctc_loss"] < 0


def test_a_run_that_does_harm_keeps_the_starting_model(cli, published, corpus, tmp_path):
    settings = flags([*QUICK, "optimizer={learning_rate: 5, warmup: 0}"])
    status, out, _ = cli("adapt", published, "--target", corpus / "CN", "--out", tmp_path, *settings)
    assert status == 0 and "starting model was kept" in out and "looked collapsed" in out and "not WER" in out
    assert "last.ckpt too" not in out
    start = {k: v for k, v in stored(published, "best.ckpt")["state_dict"].items() if not k.startswith("objectives")}
    torch.testing.assert_close(stored(tmp_path, "best.ckpt")["state_dict"], start, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("now", "cause"),
    [
        ({}, None),
        ({"blank_rate": 0.9}, "blank rate"),
        ({"characters": 85}, None),
        ({"characters": 75}, "as long"),
        ({"characters": 250}, "as long"),
        ({"drift": 0.7}, "differ"),
    ],
)
def test_each_sign_of_collapse(now, cause):
    start = {"blank_rate": 0.6, "characters": 100, "drift": 0.2}
    found = collapse(start, start | now)
    assert cause in found if cause else found is None


@pytest.mark.parametrize(("now", "collapsed"), [("please call extension 152", False), ("please call extension", True)])
def test_writing_digits_for_words_is_no_collapse(now, collapsed):
    start, now = ([Evidence(text, 40, 20, 1, 4, text)] * 3 for text in ("please call extension one five two", now))
    assert bool(against(start, now, [Utterance("a.wav", 1)] * 3)["collapse"]) == collapsed


@pytest.mark.skipif(not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="this processor has no bfloat16")
def test_mixed_precision_follows_float32(tiny, corpus, tmp_path):
    for precision in ("32", "bf16-mixed"):
        settings = [*LAST, f"trainer.precision={precision}"]
        adapt(tiny, tmp_path / precision, labelled=[corpus / "CN/train.jsonl"], overrides=settings)
    full, mixed = (logged(tmp_path / precision, "train/ctc_loss") for precision in ("32", "bf16-mixed"))
    assert len(full) == 4 and mixed != full and mixed == pytest.approx(full, rel=0.02)


def test_target_transcripts_change_nothing(tiny, own_corpus, tmp_path):
    manifest = own_corpus / "CN" / "train.jsonl"
    first = adapt(tiny, tmp_path / "a", target=[manifest], overrides=LAST)
    edit_rows(manifest, text="cc", model_labelled="someone")
    assert adapt(tiny, tmp_path / "b", target=[manifest], overrides=LAST) == first
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    lessons = read_rows(tmp_path / "b/trained-on.jsonl")
    assert lessons and all("model" in row["model_labelled"] for row in lessons)


@pytest.mark.parametrize(
    ("settings", "learns", "frozen"),
    [
        (["adapt.weights=all"], ["layers.0.attention.q_proj.weight", "feature_projection"], ["feature_extractor"]),
        (["adapt.front_end=true"], ["feature_extractor"], []),
        (["adapt={weights: top, top_layers: 1}"], ["layers.1.attention"], ["layers.0", "feature_"]),
        (["adapt.weights=adapters"], ["layers.0.layer_norm"], ["attention", "dense.weight", "feature_extractor"]),
    ],
)
def test_which_weights_learn_and_that_the_run_stands_alone(tiny, corpus, tmp_path, settings, learns, frozen):
    copy = shutil.copytree(tiny, tmp_path / "model")
    adapt(copy, tmp_path / "run", target=[corpus / "CN"], overrides=[*LAST, *settings])
    shutil.rmtree(copy)
    before, after = (speech_da.load(model, "cpu").encoder.state_dict() for model in (tiny, tmp_path / "run"))
    changed = " ".join(name for name in before if not torch.equal(before[name], after[name]))
    assert all(part in changed for part in learns) and not any(part in changed for part in frozen)
    adapters = [weight.any() for name, weight in after.items() if "adapter.up" in name]
    assert all(adapters) and bool(adapters) == ("adapters" in settings[0])
    assert not any("teacher" in name for name in stored(tmp_path / "run", "best.ckpt")["state_dict"])


def test_an_adapted_model_can_be_adapted_again(published, corpus, tmp_path):
    settings = [*LAST, "adapt.weights=adapters"]
    adapt(published, tmp_path / "a", target=[corpus / "CN"], overrides=settings)
    again = adapt(
        tmp_path / "a", tmp_path / "b", target=[corpus / "IN"], dev=[corpus / "US/dev.jsonl"], overrides=settings
    )
    assert again["adaptation"]["candidates"][0]["ctc_loss"] == pytest.approx(again["overall"]["baseline"]["ctc_loss"])
    assert again["overall"]["wer"] < 0.3


@pytest.mark.parametrize(
    ("method", "source", "objectives"),
    [
        ("DAuto+self_training", True, {"adversarial", "reconstruction", "self_training"}),
        ("dann", True, {"adversarial"}),
        ("reconstruction", False, {"reconstruction"}),
    ],
)
def test_methods_combine(cli, tiny, corpus, tmp_path, method, source, objectives):
    data = ["--target", corpus / "CN", *(["--source", corpus / "US/train.jsonl"] if source else [])]
    settings = flags([*QUICK, "objectives.reconstruction.layer=1"])
    status, _, err = cli("adapt", tiny, *data, "--method", method, "--out", tmp_path, *settings)
    used = {name for name in ("adversarial", "reconstruction") if logged(tmp_path, f"train/{name}_loss")}
    assert status == 0 and used | ({"self_training"} if "Round 1" in err else set()) == objectives


def test_a_crash_after_any_save_changes_nothing(tiny, corpus, tmp_path, monkeypatch):
    options = {"target": [corpus / "CN"], "source": [corpus / "US/train.jsonl"], "dev": [corpus / "IN/dev.jsonl"]}
    options["overrides"] = [*QUICK, "optimizer.learning_rate=0.003", "selection.metric=ctc_loss"]
    unbroken = adapt(tiny, tmp_path / "unbroken", **options)
    save, saves = AtomicCheckpointIO.save_checkpoint, []

    def save_then_crash(self, checkpoint, path, storage_options=None):
        save(self, checkpoint, path)
        if (saved := (checkpoint["global_step"], str(path))) not in saves:
            saves.append(saved)
            raise ZeroDivisionError

    monkeypatch.setattr(AtomicCheckpointIO, "save_checkpoint", save_then_crash)
    results = None
    while not results:
        with contextlib.suppress(ZeroDivisionError):
            results = adapt(tiny, tmp_path / "broken", resume=True, **options)
    assert len(saves) >= 2 and results == unbroken
    assert_same_weights(tmp_path / "broken", tmp_path / "unbroken")
    with pytest.raises(InputError, match="was started from"):
        adapt(tmp_path / "unbroken" / "last.ckpt", tmp_path / "broken", resume=True, **options)


def test_hours_of_audio_are_sampled_and_kept_apart(tmp_path, caplog):
    (tmp_path / "calls").mkdir()
    samples = np.random.default_rng(0).normal(0, 0.1, 8000 * 600)
    soundfile.write(tmp_path / "calls" / "LONG.WAV", samples, 8000)
    (tmp_path / "calls" / "broken.wav").write_text("not audio")
    row = {"audio_filepath": "calls/LONG.WAV", "duration": 25, "text": "a"}
    write_rows(tmp_path / "dev.jsonl", [row | {"offset": offset} for offset in range(0, 100, 25)])
    settings = ["adapt={minutes: 6, held_out_minutes: 1, vad: false}", "selection.rule=label-free"]
    chosen = clips_for(*settings, target=[tmp_path / "calls"] * 2, dev=[tmp_path / "dev.jsonl"])
    assert 360 <= seconds(chosen.target) + 15 < 390 and 60 <= seconds(chosen.held_out) < 75
    spans = sorted((u.offset, u.offset + u.duration) for u in chosen.target + chosen.held_out)
    assert spans[0][0] > 98 and all(end <= start + 1e-3 for (_, end), (start, _) in pairwise(spans))
    assert "broken.wav" in caplog.text


def test_silence_and_damage_in_a_folder_are_left_out(tmp_path, caplog):
    noise = np.random.default_rng(0).normal(0, 0.1, 32000)
    for name, samples in {"a.wav": noise, "b.mp3": noise, "silent.wav": 0 * noise, "damaged.flac": noise}.items():
        soundfile.write(tmp_path / name, samples, 16000)
    with (tmp_path / "damaged.flac").open("r+b") as file:
        file.seek(10_000)
        file.write(bytes(6000))
    chosen = clips_for("adapt.vad=false", target=[tmp_path])
    assert {u.audio_filepath for u in chosen.target + chosen.held_out} == {f"{tmp_path}/a.wav", f"{tmp_path}/b.mp3"}
    assert "damaged.flac" in caplog.text
    write_rows(tmp_path / "m.jsonl", [{"audio_filepath": name, "duration": 2} for name in ("gone.wav", "lost.wav")])
    with pytest.raises(InputError) as refusal:
        clips_for(target=[tmp_path / "m.jsonl"])
    assert "gone.wav" in str(refusal.value) and "lost.wav" in str(refusal.value)


def test_a_batch_that_grows_for_many_devices_keeps_its_mix():
    rows = [Utterance("a.wav", 10)]
    chosen, recipe = (
        Clips(rows, [], rows),
        load_recipe("adapt/pretrained", ["adapt.source_ratio=0.25", "objectives.adversarial.weight=0"]),
    )
    for devices in (1, 2, 8):
        mixture = Mixture.of(chosen, recipe, devices)
        assert (mixture.seconds_a_batch("target"), mixture.seconds_a_batch("source")) == (10 * devices, 2.5 * devices)


def test_the_discriminator_hears_both_accents_in_every_batch():
    chosen = Clips([Utterance("a.wav", 5)], [], [Utterance("b.wav", 12)])
    for weight, every in ((0, 8), (0.1, 1)):
        recipe = load_recipe("adapt/pretrained", [f"objectives.adversarial.weight={weight}"])
        assert Mixture.of(chosen, recipe, 1).supplies["source"].every == every


def test_new_heads_learn_faster_than_the_pretrained_model(tiny, corpus, tmp_path):
    adapt(tiny, tmp_path, target=[corpus / "CN/train.jsonl"], methods=["reconstruction"], overrides=QUICK)
    network, heads = stored(tmp_path)["optimizer_states"][0]["param_groups"]
    assert (network["initial_lr"], heads["initial_lr"]) == pytest.approx((5e-5, 5e-3)) and len(heads["params"]) == 2


def test_with_nothing_to_replay_the_kept_model_is_halfway_back_to_the_start(tiny, corpus, tmp_path):
    for resume in (False, True):  # running it again must not move the weights again
        results = adapt(tiny, tmp_path, target=[corpus / "CN/train.jsonl"], overrides=LAST, resume=resume)
    start, end, kept = (
        speech_da.load(model).encoder.state_dict() for model in (tiny, tmp_path / "last.ckpt", tmp_path)
    )
    assert any(not start[name].equal(end[name]) for name in start)
    torch.testing.assert_close(kept, {name: (start[name] + end[name]) / 2 for name in start})
    score = f"{results['adaptation']['candidates'][-1]['drift']:.1%}"
    assert "50% of the way back" in results["selection"] and score in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("weights", ["all", "adapters"])
def test_the_verdict_judges_the_blended_model_and_training_goes_on_unblended(tiny, corpus, tmp_path, weights):
    given = {"target": [corpus / "CN/train.jsonl"], "dev": [corpus / "CN/dev.jsonl"]}
    settings = [*LAST, f"adapt.weights={weights}", "optimizer.learning_rate=0.01"]
    half, whole = (
        adapt(tiny, tmp_path / share, overrides=[*settings, f"adapt.blend={share}"], **given) for share in ("0.5", "1")
    )
    judged, unblended = (run["adaptation"]["candidates"][-1]["ctc_loss"] for run in (half, whole))
    assert judged == pytest.approx(half["overall"]["ctc_loss"], rel=1e-4)
    assert judged != pytest.approx(unblended, rel=1e-2)
    torch.testing.assert_close(*(stored(tmp_path / share)["state_dict"] for share in ("0.5", "1")), atol=0, rtol=0)
    if weights == "adapters":
        kept, trained = (stored(tmp_path / share, "best.ckpt")["state_dict"] for share in ("0.5", "1"))
        halved = {k: v / 2 if ".up." in k else v for k, v in trained.items() if "adapter." in k}
        torch.testing.assert_close({k: kept[k] for k in halved}, halved)


@pytest.mark.parametrize(
    ("kind", "transcribed", "weights", "share", "rate"),
    [
        ("wav2vec2", [], "all", 0.5, 5e-5),
        ("wav2vec2", ["source", "labelled"], "all", 0.5, 5e-5),
        ("wav2vec2", ["source"], "all", 1, 5e-5),
        ("wav2vec2", [], "adapters", 1, 5e-5),
        ("granite", [], "adapters", 1, 2e-4),
        ("granite", [], "all", 0.5, 5e-5),
    ],
)
def test_a_model_is_blended_unless_something_holds_it_in_place(tmp_path, kind, transcribed, weights, share, rate):
    rows, network = [Utterance("a.wav", 10, text="a")], load_network(save_tiny_model(tmp_path, kind))
    request = request_for(f"adapt.weights={weights}", target=["calls"])
    recipe = recipe_for(request, Given(rows, **dict.fromkeys(transcribed, rows)), network)
    assert (recipe.adapt.blend, recipe.optimizer.learning_rate) == (share, rate)


def test_agreement_with_a_model_is_not_passed_off_as_accuracy(cli, tiny, own_corpus, tmp_path):
    edit_rows(own_corpus / "CN/train.jsonl", model_labelled="big-model")
    _, out, _ = cli("adapt", tiny, "--labelled", own_corpus / "CN/train.jsonl", "--out", tmp_path / "r", *flags(QUICK))
    assert "references were model-labelled by big-model" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to adapt to"),
        ("--target absent", "no such file or folder"),
        ("--target .. --method selftraining", "Did you mean self-training?"),
        ("--target CN/train0.wav", "holds one short clip"),
        ("--target CN --method fine-tuning", "needs transcripts"),
        ("--target CN --teacher absent.ckpt", "not a model"),
        ("--target CN --set model.layers=2", "applies to `train` only"),
        ("--target CN --set selection.rule=target-dev", "Pass --dev"),
        ("--target CN --method reconstruction --set objectives.reconstruction.layer=9", "model's last is 2"),
        ("--labelled CN/train.jsonl --method dauto", "Pass --target"),
        ("--labelled CN/train.jsonl --dev CN/train.jsonl", "nothing to train on but speech that judges"),
        ("--target CN --method dann", "Pass --source"),
        ("--target CN --method dauto+self-training", "Pass --source"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(cli, tiny, corpus, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(corpus)
    status, out, err = cli("adapt", tiny, *arguments.split(), "--set", "adapt.vad=false", "--out", tmp_path / "run")
    assert (status, out) == (2, "") and message in err and not (tmp_path / "run").exists()


@pytest.mark.parametrize(("recipe", "kept"), [("pretrained", 1), ("conformer", 2)])
def test_the_label_free_rule_keeps_only_what_beats_the_start(recipe, kept):
    verdict = Verdict.of(load_recipe(f"adapt/{recipe}"), has_dev=False)
    rows = [  # step, score, the interval of its change, and collapse
        (0, 0.35, (0, 0), None),
        (1, 0.20, (-0.2, -0.1), None),
        (2, 0.21, (-0.2, -0.1), None),
        (3, 0.40, (-0.1, 0.2), None),
        (4, 0.05, (-0.4, -0.2), "its output is too short"),
    ]
    keys, words = ("step", "label_free_score", "label_free_change_ci", "collapse"), Counter(replaced=9)
    start, *others = (dict(zip(keys, row, strict=True), start_words=words) for row in rows)
    passing = [figures for figures in others if not verdict.objection(start, figures)]
    assert [figures["step"] for figures in passing] == [1, 2]
    assert min([start, *passing], key=verdict.rank)["step"] == kept


def test_hot_words_reach_the_labels_and_the_scores(cli, published, corpus, tmp_path, monkeypatch):
    (names := tmp_path / "names.txt").write_text("Abc\nzzz\n")
    labels, texts = [], CTCLabeller.texts
    monkeypatch.setattr(CTCLabeller, "texts", lambda *given: labels.extend(found := texts(*given)) or found)
    arguments = ["adapt", published, "--target", corpus / "US/train.jsonl", "--out", tmp_path / "run", *flags(QUICK)]
    assert cli(*arguments, "--hot-words", names)[0] == 0 and "Abc" in " ".join(filter(None, labels)).split()
    assert "other --hot-words" in cli(*arguments, "--resume")[2]

    rows = [
        {**row, "audio_filepath": str(corpus / "US" / row["audio_filepath"])}
        for row in read_rows(corpus / "US/train.jsonl")
    ]
    rows = [row for row in rows if row["text"].split().count("abc") == 1][:2]
    write_rows(tmp_path / "m.jsonl", [rows[0], {**rows[1], "text": rows[1]["text"] + " zzz"}])
    _, out, _ = cli("evaluate", published, tmp_path / "m.jsonl", "--hot-words", names, "--baseline", published)
    assert "Terms: 1 missed of 3 said, and 0 falsely written; recall 66.7%, precision 100.0%" in out and "zzz" in out
