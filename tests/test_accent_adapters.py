"""Partial pooling on speech."""

import json
import shutil
import subprocess
from dataclasses import replace

import pytest
import soundfile
import torch
from pretrained_support import save_tiny_model
from support import TINY, assert_same_weights, command, read_rows, say, stored, write_rows

import speech_da
from speech_da import InputError
from speech_da.adaptation import adapt, variances
from speech_da.batch import Batch, Voice
from speech_da.comparison import compare
from speech_da.config import load_recipe
from speech_da.config.loading import recipe_yaml
from speech_da.manifest import Utterance
from speech_da.models.build import load_network
from speech_da.objectives import Prior
from speech_da.training import train
from speech_da.training.accents import add_pooling

CPU = ["trainer={precision: 32, accelerator: cpu}", "augment={speeds: 1, frequency_masks: 0, time_masks: 0}"]
QUICK = [*CPU, "trainer.max_steps=4", "objectives.self_training.language_model=none", "adapt.batch_seconds=2"]
SWAP = str.maketrans("ab", "ba")


@pytest.fixture(scope="module")
def accents(corpus, tmp_path_factory):
    """XX says a for b and b for a, so no one set of weights can serve both it and US."""
    folder = tmp_path_factory.mktemp("accents")
    for name in ("US", "XX"):
        shutil.copytree(corpus / "US", folder / name)
    for manifest in (folder / "XX").glob("*.jsonl"):
        rows = [{**row, "accent": "XX"} for row in read_rows(manifest)]
        for row in rows:
            soundfile.write(folder / "XX" / row["audio_filepath"], say(row["text"].translate(SWAP)), 16000)
        write_rows(manifest, rows)
    return folder


def manifests(accents, split):
    return [accents / name / f"{split}.jsonl" for name in ("US", "XX")]


def with_random_adapters(model, *settings):
    network = load_network(model)
    rows = [Utterance("", 1, text="ab", accent=a, speaker=s) for a, s in (("CN", "li"), ("CN", "wu"), ("IN", "li"))]
    add_pooling(network, load_recipe("pooling/accents", ["pooling.variances=0.02", *settings]), rows)
    torch.manual_seed(0)
    for weight in network.encoder.parameters():
        if weight.requires_grad:
            weight.data.normal_()
    return network.encoder.eval()


@pytest.mark.parametrize("pretrained", [False, True])
def test_each_row_of_a_batch_gets_its_own_speakers_weights(trained, tmp_path, pretrained):
    encoder = with_random_adapters(save_tiny_model(tmp_path) if pretrained else trained, "pooling.speakers=true")
    voices = [Voice("CN", "li"), Voice("IN", "li"), Voice("cn", "wu"), Voice("CN", "new"), Voice("KR", "li")]
    clips = [torch.tensor(say("abc ab"[:size])).float() for size in (3, 6, 4, 6, 3)]

    def alone(clip, voice):
        return encoder(replace(Batch.from_rows([clip]), voices=[voice])).hidden[0]

    together = encoder(replace(Batch.from_rows(clips), voices=voices))
    for hidden, length, clip, voice in zip(together.hidden, together.lengths, clips, voices, strict=True):
        torch.testing.assert_close(hidden[:length], alone(clip, voice), atol=2e-4, rtol=1e-3)
    outputs = [alone(clips[0], voice) for voice in voices]
    assert all((a - b).abs().max() > 0.01 for n, a in enumerate(outputs) for b in outputs[:n])
    torch.testing.assert_close(outputs[3], alone(clips[0], Voice("CN")))
    torch.testing.assert_close(outputs[4], encoder(Batch.from_rows(clips[:1])).hidden[0])


def test_the_prior_counts_once_over_the_training_set(trained):
    encoder = with_random_adapters(trained)
    batches = [Batch.from_rows([torch.zeros(9)] * len(t), t) for t in ([[1, 2], [3]], [[1, 2, 3, 4], None])]
    squares = sum(weight.square().sum() for weight in encoder.parameters() if weight.requires_grad)
    torch.testing.assert_close(sum(Prior(encoder, labels=7)(None, batch).total for batch in batches), squares / 2)


def test_one_model_serves_accents_that_contradict_each_other(trained, accents, tmp_path, cli):
    settings = [*CPU, "trainer.max_steps=120", "adapt.batch_seconds=6", "pooling.variances=0.02"]
    given = {"labelled": manifests(accents, "train"), "dev": manifests(accents, "dev"), "overrides": settings}
    results = adapt(trained, tmp_path, methods=["hierarchical"], **given)
    assert results["domains"]["XX"]["baseline"]["wer"] > 0.5 and results["overall"]["wer"] < 0.15
    before, after = stored(trained, "best.ckpt")["state_dict"], stored(tmp_path, "best.ckpt")["state_dict"]
    assert all(torch.equal(after[name], before[name]) for name in after if "accent_adapter" not in name)
    row = next(row for row in read_rows(accents / "US" / "train.jsonl") if "ab" in row["text"])
    clip = accents / "US" / row["audio_filepath"]
    assert cli("transcribe", tmp_path, clip, "--accent", "us")[1] == row["text"] + "\n"
    assert cli("transcribe", tmp_path, clip, "--accent", "XX")[1] == row["text"].translate(SWAP) + "\n"
    _, out, err = cli("transcribe", tmp_path, clip, "--accent", "KR")
    assert out == speech_da.load(tmp_path).transcribe(clip) + "\n" and "accents are: US, XX" in err
    cli("evaluate", tmp_path, accents / "XX" / "test.jsonl", "--accent", "US", "--json", tmp_path / "wrong.json")
    assert json.loads((tmp_path / "wrong.json").read_text())["overall"]["wer"] > 0.5
    assert "has no effect" in cli("transcribe", trained, clip, "--accent", "XX")[2]
    with pytest.raises(InputError, match="adapters for its accents already"):
        adapt(tmp_path, tmp_path / "again", methods=["hierarchical"], **given)


def test_adapt_chooses_each_levels_variance_on_held_out_clips(trained, accents, tmp_path, monkeypatch):
    assert variances.walk_downhill(lambda v: abs(v[0] - 4.4) + abs(v[1] - 0.2) + abs(v[2] - 1), [1, 1, 1]) == [
        4,
        0.25,
        1,
    ]
    costs = {}

    def with_less_of_the_accents(cost, start):
        costs.update(kept=cost(start), less=cost(chosen := [start[0], 0.005]))
        return chosen

    monkeypatch.setattr(variances, "walk_downhill", with_less_of_the_accents)
    settings = [*CPU, "trainer.max_steps=60", "adapt.batch_seconds=6", "pooling.variances=0.02"]
    given = {"labelled": manifests(accents, "train"), "dev": manifests(accents, "dev"), "overrides": settings}
    results = adapt(trained, tmp_path, methods=["hierarchical"], **given)
    assert costs["kept"] != costs["less"] == pytest.approx(results["overall"]["cer"])
    assert "0.02, 0.005" in results["selection"]
    monkeypatch.setattr(variances, "walk_downhill", None)
    assert adapt(trained, tmp_path, methods=["hierarchical"], **given, resume=True) == results


def test_it_joins_self_training_on_a_pretrained_model(accents, tmp_path):
    tiny, settings = (
        save_tiny_model(tmp_path / "tiny"),
        [*QUICK, "selection.rule=last", "augment.frequency_mask_bins=4", "adapt.vad=false"],
    )
    given = {
        "methods": ["hierarchical+self-training"],
        "target": [accents / "XX" / "test.jsonl"],
        "overrides": settings,
    }
    with pytest.raises(InputError, match="Pass --labelled"):
        adapt(tiny, tmp_path / "run", **given)
    adapt(tiny, tmp_path / "run", labelled=manifests(accents, "train"), **given)
    up = speech_da.load(tmp_path / "run").encoder.adapter_sites()[0].accent_adapter.up
    assert up.offsets().flatten(1).abs().amax(dim=1).min() > 0 and len(up.offsets()) == 3


def test_two_devices_train_the_start_and_the_adapters_as_one_does(accents, tmp_path):
    (tmp_path / "start.yaml").write_text(recipe_yaml(load_recipe("accent/no-adapt", [*TINY, "optimizer.name=sgd"])))
    settings = [*CPU, f"pooling.start={tmp_path / 'start.yaml'}", "trainer.max_steps=4", "optimizer.name=sgd"]
    train(load_recipe("pooling/accents", settings), accents, tmp_path / "one")
    flags = [part for setting in settings for part in ("--set", setting)]
    arguments = command(
        "train", "pooling/accents", "--data", accents, "--out", tmp_path / "two", "--devices", 2, *flags
    )
    subprocess.run(arguments, check=True, timeout=600)
    assert_same_weights(tmp_path / "one", tmp_path / "two", atol=1e-5)


def test_compare_chooses_the_variances_on_dev(trained, accents, tmp_path):
    settings = [
        *CPU,
        f"pooling.start={trained}",
        "compare.minutes=0.1",
        "trainer.max_steps=40",
        "pooling.variances=0.02",
    ]
    recipe = load_recipe("pooling/accents", [*settings, "compare.methods=no-adapt,pooled,hierarchical"])
    results = compare(recipe, accents, tmp_path, devices=1)
    assert not results["failed"]
    means = {mean["method"]: mean["value"] for mean in results["means"]}
    assert means["hierarchical"] < min(means["pooled"], means["no-adapt"])
    trials = {p.parent.name: json.loads(p.read_text())["kept"][0] for p in tmp_path.glob("cells/hier*/*/trial.json")}
    best = min(trials, key=lambda name: trials[name]["selection_score"])
    assert len(trials) == 2 and best == f"shared{results['rows'][0]['shared']:.1f}"
    assert "With 0.1 transcribed minutes an accent" in (tmp_path / "report.html").read_text()
