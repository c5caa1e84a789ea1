import math

import pytest
import torch
from filelock import FileLock
from pytorch_lightning import Trainer
from support import assert_same_weights, edit_rows, logged, stored, tiny_recipe

import speech_da
from speech_da import InputError
from speech_da.errors import DivergedError
from speech_da.files import write_atomically
from speech_da.heads import CTCHead
from speech_da.objectives import Reconstruction
from speech_da.training import build_data, build_module, train


def test_target_transcripts_change_no_weight_and_no_choice(own_corpus, tmp_path):
    recipe = tiny_recipe("data.target=CN,IN", "trainer.validate_every_steps=2", "selection.patience=2")
    train(recipe, own_corpus, tmp_path / "true")
    for name, text in (("wrong", "zzz " * 50), ("absent", None)):
        for manifest in [*own_corpus.glob("CN/*.jsonl"), *own_corpus.glob("IN/*.jsonl")]:
            edit_rows(manifest, text=text)
        train(recipe, own_corpus, tmp_path / name)
        assert_same_weights(tmp_path / "true", tmp_path / name)
        assert_same_weights(tmp_path / "true", tmp_path / name, "best.ckpt")

    edit_rows(own_corpus / "IN" / "train.jsonl", offset=0.05)  # while target audio does matter
    train(recipe, own_corpus, tmp_path / "other-audio")
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "true", tmp_path / "other-audio")


def test_methods_start_from_the_same_weights(corpus):
    modules = [
        build_module(recipe, build_data(recipe, corpus))
        for recipe in (tiny_recipe(), tiny_recipe(name="accent/no-adapt"))
    ]
    assert [list(module.objectives) for module in modules] == [["adversarial", "reconstruction"], []]
    torch.testing.assert_close(modules[0].encoder.state_dict(), modules[1].encoder.state_dict())


def test_until_the_objectives_start_a_run_is_its_baseline(corpus, tmp_path):
    settings = ["objectives.start=0.5", "trainer.accumulate=2"]
    train(tiny_recipe(*settings), corpus, tmp_path / "dauto")
    train(tiny_recipe(*settings, name="accent/no-adapt"), corpus, tmp_path / "baseline")
    adapted, baseline = (list(logged(tmp_path / run, "train/ctc_loss").values()) for run in ("dauto", "baseline"))
    assert adapted[:4] == pytest.approx(baseline[:4], rel=1e-6) and adapted[4] != pytest.approx(baseline[4], rel=1e-6)
    for key in ("train/target_blank_rate", "train/adversarial_loss", "train/reconstruction_loss"):
        assert list(logged(tmp_path / "dauto", key)) == [3, 4, 5]


@pytest.mark.parametrize(("rule", "step"), [("source-dev", 2), ("target-dev", 4), ("last", 5)])
def test_each_rule_keeps_its_own_checkpoint_and_says_what_it_saw(corpus, tmp_path, monkeypatch, rule, step):
    losses = {2: {"US": 1, "CN": 9}, 4: {"US": 2, "CN": 7}, 5: {"US": 3, "CN": 8}}
    script_dev_losses(monkeypatch, lambda step, accent: losses[step][accent])
    recipe = tiny_recipe(f"selection.rule={rule}", "trainer={max_steps: 5, validate_every_steps: 2}")
    results = train(recipe, corpus, tmp_path)
    assert (stored(tmp_path, "best.ckpt")["global_step"], stored(tmp_path)["global_step"]) == (step, 5)
    assert f"step {step}, by rule {rule}" in results["selection"]
    assert ("not unsupervised" in results["selection"]) == (rule == "target-dev")


def script_dev_losses(monkeypatch, loss):
    validation_step = speech_da.training.AdaptationModule.validation_step

    def scripted(module, batch, batch_idx):
        validation_step(module, batch, batch_idx)
        for domain, score in module._scored.values():
            object.__setattr__(score, "ctc_loss", loss(module.global_step, module.domains[domain]))

    monkeypatch.setattr(speech_da.training.AdaptationModule, "validation_step", scripted)


def test_early_stopping_waits_for_its_patience_and_stays_stopped(corpus, tmp_path, monkeypatch):
    script_dev_losses(monkeypatch, lambda step, accent: [5, 6, 4, 4, 7, 1][step - 1])
    recipe = tiny_recipe("trainer={max_steps: 50, validate_every_steps: 1}", "selection.patience=2")
    for resume in (False, True):
        train(recipe, corpus, tmp_path, resume=resume)
        assert (stored(tmp_path, "best.ckpt")["global_step"], stored(tmp_path)["global_step"]) == (3, 5)


def test_without_dev_transcripts_only_the_last_rule_runs(own_corpus, tmp_path):
    for manifest in own_corpus.glob("*/dev.jsonl"):
        manifest.unlink()
    with pytest.raises(InputError, match=r"US/dev\.jsonl is missing"):
        train(tiny_recipe(), own_corpus, tmp_path / "run")
    train(tiny_recipe("selection.rule=last"), own_corpus, tmp_path / "run")
    assert stored(tmp_path / "run", "best.ckpt")["global_step"] == 6


def test_schedule_warms_up_then_follows_a_cosine(corpus, tmp_path):
    train(tiny_recipe("optimizer={learning_rate: 0.01, warmup: 0.5}", "trainer.max_steps=4"), corpus, tmp_path)
    expected = [0.25, 0.75, math.cos(math.pi / 8) ** 2, math.cos(3 * math.pi / 8) ** 2]
    assert list(logged(tmp_path, "train/learning_rate").values()) == pytest.approx([0.01 * x for x in expected])


@pytest.mark.parametrize("clip_norm", [0, 0.01])
def test_accumulation_averages_batches_and_clipping_bounds_the_step(corpus, tmp_path, clip_norm):
    recipe = tiny_recipe(
        "optimizer={name: sgd, learning_rate: 1, weight_decay: 0, warmup: 0, schedule: constant}",
        f"trainer={{max_steps: 1, accumulate: 3, clip_norm: {clip_norm}}}",
        name="accent/no-adapt",
    )
    data = build_data(recipe, corpus, batches_per_epoch=3)
    module = build_module(recipe, data)
    for batch in data.train_dataloader():
        loss = module.head(module(batch), batch)
        (loss.total / loss.count / 3).backward()
    norm = torch.cat([weight.grad.flatten() for weight in module.parameters()]).norm()
    scale = clip_norm / norm if clip_norm else 1
    expected = {name: weight - scale * weight.grad for name, weight in module.named_parameters()}
    train(recipe, corpus, tmp_path)
    torch.testing.assert_close({name: stored(tmp_path)["state_dict"][name] for name in expected}, expected)


@pytest.mark.skipif(not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="this processor has no bf16")
def test_mixed_precision_tracks_float32(corpus, tmp_path):
    for precision in ("32", "bf16-mixed"):
        train(tiny_recipe(f"trainer.precision={precision}"), corpus, tmp_path / precision)
    full, mixed = (logged(tmp_path / precision, "train/loss") for precision in ("32", "bf16-mixed"))
    assert mixed == pytest.approx(full, rel=0.03) and mixed != full


@pytest.mark.parametrize("what", ["loss", "gradient"])
def test_divergence_names_the_clips_and_keeps_the_last_good_checkpoint(corpus, tmp_path, monkeypatch, what):
    forward, seen = Reconstruction.forward, []

    def poisoned(self, encoded, batch):
        loss = forward(self, encoded, batch)
        seen.append(batch.names)
        if len(seen) == 4:  # the square root of 0 is finite, and its slope is not
            loss.total = loss.total * math.nan if what == "loss" else (loss.total * 0).sqrt()
        return loss

    monkeypatch.setattr(Reconstruction, "forward", poisoned)
    with pytest.raises(DivergedError, match=f"{what} is not finite at step 4") as error:
        train(tiny_recipe("trainer.checkpoint_every_steps=1"), corpus, tmp_path)
    assert [line.strip() for line in str(error.value).splitlines()[1:]] == seen[3]
    assert stored(tmp_path)["global_step"] == 3
    assert all(weight.isfinite().all() for weight in stored(tmp_path)["state_dict"].values())


@pytest.mark.parametrize("manifest", ["US/train", "CN/train", "CN/dev", "CN/test"])
def test_a_missing_file_is_named_before_anything_is_written(own_corpus, tmp_path, manifest):
    (own_corpus / f"{manifest}2.wav").unlink()
    with pytest.raises(InputError, match=f"{manifest}.jsonl:3: .*no such audio file"):
        train(tiny_recipe(), own_corpus, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_folder_is_never_overwritten(corpus, trained, tmp_path):
    with pytest.raises(InputError, match="already holds a run"):
        train(tiny_recipe(), corpus, trained)
    with FileLock(tmp_path / ".lock"), pytest.raises(InputError, match="in use by another run"):
        train(tiny_recipe(), corpus, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        train(tiny_recipe(), corpus, tmp_path, resume=True)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "last.ckpt").write_bytes(b"old")
    with pytest.raises(OSError, match="disk full"), write_atomically(tmp_path / "last.ckpt") as file:
        file.write(b"half")
        raise OSError("disk full")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("last.ckpt", b"old")]


def test_the_modules_work_under_a_users_own_trainer(corpus, tmp_path):
    recipe = tiny_recipe("data.workers=1")
    data = build_data(recipe, corpus)
    module = build_module(recipe, data)
    seen = []
    module.encoder.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments[0].seeds))
    trainer = Trainer(max_epochs=2, accelerator="cpu", default_root_dir=tmp_path, enable_progress_bar=False)
    trainer.fit(module, data)
    assert trainer.global_step == 14 and len(set(seen)) == 14 * 8  # the second epoch is not a repeat
    assert trainer.callback_metrics["dev/CN/utterances"] == 5
    loaded = speech_da.load(trainer.checkpoint_callback.best_model_path, "cpu")
    assert isinstance(loaded.head, CTCHead)
    torch.testing.assert_close(loaded.encoder.state_dict(), module.encoder.state_dict())
