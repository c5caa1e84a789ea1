"""Exports, against stock transformers, plain onnxruntime and the models that they came from."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import transformers
from pretrained_support import KINDS, save_tiny_model, transformers_output, transformers_outputs
from support import read_rows, say, stored, write_rows

import speech_da
from speech_da import InputError
from speech_da.adaptation import adapt
from speech_da.batch import Batch, Voice
from speech_da.decoding.decoder import Decoder
from speech_da.export import export, graphs, run
from speech_da.export.card import model_card
from speech_da.inference import Recognizer
from speech_da.models import huggingface
from speech_da.models.build import load_network
from speech_da.text import Vocabulary

SNIPPETS = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/exporting.md").read_text(), re.S)
QUICK = ["trainer={max_steps: 2, precision: 32, accelerator: cpu}", "adapt.batch_seconds=2", "selection.rule=last"]
QUICK += ["objectives.self_training.language_model=none", "augment={speeds: 1, frequency_masks: 0}", "adapt.vad=false"]
ODD_ACCENT = "<b>|[x](y)"


def noise(samples):
    return np.random.default_rng(samples).normal(0.02, 0.1, samples).astype(np.float32)


@torch.no_grad()
def log_probs(network, clips, accent=None):
    batch = replace(Batch.from_rows(list(map(torch.from_numpy, clips))), voices=[Voice(accent)] * len(clips))
    encoded = network.encoder.eval()(batch)
    return [row[:length] for row, length in zip(network.head.log_probs(encoded), encoded.lengths, strict=True)]


def with_large_adapters(run_folder):
    """A few steps leave adapters too near zero for a test to see them lost."""
    checkpoint = stored(run_folder, "best.ckpt")
    torch.manual_seed(0)
    for name, weight in checkpoint["state_dict"].items():
        if name.startswith("encoder") and name.endswith(("adapter.up.weight", "adapter.up.units")):
            weight.normal_(0, 3 if name.endswith("units") else 0.3)
    torch.save(checkpoint, run_folder / "best.ckpt")
    return run_folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    export(trained, out := tmp_path_factory.mktemp("onnx") / "exported")
    return out


@pytest.fixture(scope="module")
def adapted(published, corpus, tmp_path_factory):
    """Runs from starting models that are gone. `plain` has adapters, and `accents` has accents' on top of them."""
    folder = tmp_path_factory.mktemp("adapted")
    rows = [
        {**row, "audio_filepath": str(corpus / "IN" / row["audio_filepath"]), "accent": ODD_ACCENT}
        for row in read_rows(corpus / "IN/dev.jsonl")
    ]
    write_rows(folder / "dev.jsonl", rows)
    labelled = [corpus / "US/train.jsonl", corpus / "CN/train.jsonl"]
    starts = {
        "pretrained": save_tiny_model(folder / "start"),
        "deepspeech": shutil.copytree(published, folder / "ours"),
    }
    for name, start in starts.items():
        plain, accents = folder / f"{name}-plain", folder / f"{name}-accents"
        settings = [*QUICK, "adapt.weights=adapters", "adapt.blend=1"]
        adapt(start, plain, target=[corpus / "CN/train.jsonl"], overrides=settings)
        given = {"labelled": labelled, "dev": [folder / "dev.jsonl"], "overrides": QUICK}
        adapt(with_large_adapters(plain), accents, methods=["hierarchical"], **given)
        with_large_adapters(accents)
        shutil.rmtree(start)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_onnx_equals_transformers_at_any_length(kind, tmp_path):
    model = save_tiny_model(tmp_path / "model", kind, normalise=kind != "hubert")
    export(model, tmp_path / "out")
    assert b"speech_da/" not in (tmp_path / "out/model.onnx").read_bytes()  # as in the exporter's stack traces
    network = load_network(tmp_path / "out")
    clips = [noise(samples) for samples in (2400, 3599, 3600, 3680, 50_001)]
    for clip, found, expected in zip(clips, log_probs(network, clips), transformers_outputs(model, clips), strict=True):
        torch.testing.assert_close(found, expected[0], atol=2e-4, rtol=0)
        assert len(found) == network.encoder.output_frames(len(clip))
    too_short = [noise(1), noise(7), noise(399), noise(719), noise(720)]  # for transformers
    expected = log_probs(load_network(model), too_short)
    torch.testing.assert_close(log_probs(network, too_short), expected, atol=2e-3, rtol=0)


def test_onnx_equals_deepspeech_at_any_length(trained, exported):
    network = load_network(exported)
    clips = list(map(noise, (1, 7, 159, 160, 479, 480, 961, 100_003)))
    found = log_probs(network, clips)
    torch.testing.assert_close(found, log_probs(load_network(trained), clips), atol=2e-3, rtol=0)
    assert list(map(len, found)) == [network.encoder.output_frames(len(clip)) for clip in clips]
    assert log_probs(network, [np.zeros(48_000, np.float32)])[0].isfinite().all()
    assert b"site-packages" not in (exported / "model.onnx").read_bytes()


def test_the_documented_lines_transcribe_without_torch(exported, corpus, tmp_path):
    row = read_rows(corpus / "US/train.jsonl")[0]
    shutil.copy(corpus / "US" / row["audio_filepath"], tmp_path / "clip.wav")
    shutil.copytree(exported, tmp_path / "exported")
    script = SNIPPETS[0] + "import sys\nassert not {'torch', 'speech_da', 'onnx'} & set(sys.modules)"
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, row["text"] + "\n"), done.stderr


def test_evaluate_and_transcribe_accept_an_export(cli, trained, exported, corpus, tmp_path):
    manifest, clip = corpus / "CN/test.jsonl", corpus / "US/test0.wav"
    assert cli("evaluate", exported, manifest, "--baseline", trained, "--json", tmp_path / "r.json")[0] == 0
    results = json.loads((tmp_path / "r.json").read_text())
    assert results["overall"]["change"]["wer"] == 0 and abs(results["overall"]["change"]["ctc_loss"]) < 1e-3
    assert results["selection"] == results["baseline_selection"]
    assert cli("transcribe", exported / "model.onnx", clip)[1] == speech_da.load(trained).transcribe(clip) + "\n"
    status, _, err = cli("transcribe", exported, clip, "--suta")
    assert status == 2 and "Leave --suta out" in err


def test_an_onnx_export_cannot_be_trained_or_exported_again(cli, exported, tmp_path):
    with pytest.raises(InputError, match="is an ONNX export"):
        load_network(exported, trainable=True)
    status, _, err = cli("export", exported, "--format", "onnx", "--out", tmp_path / "again")
    assert status == 2 and "model that it was exported from" in err


def test_an_export_hears_a_recording_as_its_model_does(trained, exported):
    samples = np.tile(np.concatenate([say("ab cba"), np.zeros(8000)]), 40)
    heard = [Recognizer.load(model, vad=False).transcribe(samples, sample_rate=16000) for model in (trained, exported)]
    assert heard == [" ".join(["ab cba"] * 40)] * 2


def test_int8_is_smaller_and_keeps_the_words(cli, trained, exported, corpus, tmp_path, recwarn):
    audio = ["--check", corpus / "US/test.jsonl", "--check", corpus / "CN/test0.wav"]
    status, out, err = cli("export", trained, "--format", "onnx", "--int8", "--out", tmp_path, *audio)
    assert (status, err, len(recwarn)) == (0, "", 0)
    assert re.search(r"WER on 6 clips: (\S+) before export, \1 after", out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["learned.json", "model.onnx", "speech_da.json"]
    weights = sum(weight.numel() for weight in load_network(trained).encoder.parameters())
    saved = (exported / "model.onnx").stat().st_size - (tmp_path / "model.onnx").stat().st_size
    assert saved > 2 * weights


def test_int8_quantises_a_transformer(tmp_path):
    model = save_tiny_model(tmp_path / "model", "wavlm")
    assert export(model, tmp_path / "out", int8=True).differences.log_probability > 1e-4
    clips = [noise(30_000)]
    torch.testing.assert_close(
        log_probs(load_network(tmp_path / "out"), clips)[0], transformers_output(model, clips[0])[0], atol=0.05, rtol=0
    )


@pytest.mark.parametrize(
    ("start", "kind"), [("deepspeech", "onnx"), ("pretrained", "onnx"), ("pretrained", "huggingface")]
)
def test_an_export_holds_one_accents_adapters(cli, adapted, tmp_path, start, kind):
    model, clips = adapted / f"{start}-accents", [noise(9000)]
    expected = {accent: log_probs(load_network(model), clips, accent)[0] for accent in (None, "CN")}
    assert (expected[None] - expected["CN"]).abs().max() > 0.02
    for accent, options, note in ((None, [], "all accents share"), ("CN", ["--accent", "cn"], "adapters for cn")):
        status, _, err = cli("export", model, "--format", kind, "--out", tmp_path / note, *options)
        assert status == 0 and note in err and len(err.splitlines()) == 1
        found = log_probs(load_network(tmp_path / note), clips)[0]
        torch.testing.assert_close(found, expected[accent], atol=5e-4, rtol=0)
    with pytest.raises(InputError, match="Give --accent one of: CN, US"):
        export(model, tmp_path / "KR", kind, accent="KR")


def test_an_export_says_that_it_leaves_the_decoder_behind(cli, adapted, tmp_path):
    run = shutil.copytree(adapted / "pretrained-plain", tmp_path / "run")
    Decoder(english=True, weight=0.3, terms=("Zebedee",)).write(run)
    status, _, err = cli("export", run, "--format", "huggingface", "--out", tmp_path / "out")
    card = (tmp_path / "out/README.md").read_text()
    assert status == 0 and "Zebedee" not in card and speech_da.load(tmp_path / "out").search is None
    assert all("leaves behind" in text and "English language model (weight 0.3" in text for text in (card, err))


def test_stock_transformers_gives_our_text(adapted, tmp_path, monkeypatch, capsys):
    model = adapted / "pretrained-plain"
    export(model, out := tmp_path / "merged", "huggingface")
    soundfile.write(tmp_path / "clip.wav", say("abc cab"), 16000)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    exec(SNIPPETS[1], {})
    assert capsys.readouterr().out.split() == speech_da.load(model).transcribe("clip.wav").split() != []
    stock, report = transformers.AutoModelForCTC.from_pretrained(out, output_loading_info=True)
    assert not any(report.values()) and 0 < stock.wav2vec2.masked_spec_embed.mean() < 1
    assert (out / "model.safetensors").stat().st_mode == (out / "config.json").stat().st_mode
    assert load_network(out).head.vocabulary == load_network(model).head.vocabulary
    assert not any(str(adapted) in path.read_text() for path in [*out.glob("*.json"), out / "README.md"])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("wav2vec2", "hubert", "w2v-bert")])
def test_each_kind_returns_to_transformers_unchanged(kind, tmp_path):
    model = save_tiny_model(tmp_path / "model", kind, normalise=kind != "wavlm")
    export(model, tmp_path / "out", "huggingface")
    (before, said), (after, heard) = (transformers_output(path, noise(8000)) for path in (model, tmp_path / "out"))
    assert torch.equal(before, after) and said == heard


def test_an_unusual_vocabulary_keeps_its_ids(tiny, tmp_path):
    network = load_network(tiny)
    symbols = ("", "<pad>", " ", "ch", "[UNK]", *"abdefgijklmnopqrstuvwxé", "[UNK]", "[UNK]")
    weights, output = network.encoder.backbone.state_dict(), network.head.output
    huggingface.save_ctc(tmp_path, network.about["pretrained"], weights, output, Vocabulary(symbols))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert tokenizer.decode([3, 5, 0, 5, 2, 1, 27, 4]) == "chaa <pad>é[UNK]"
    assert transformers.AutoConfig.from_pretrained(tmp_path).pad_token_id == tokenizer.pad_token_id == 0


def card_of(model, out, **options):
    export(model, out, "huggingface", **options)
    return (out / "README.md").read_text()


def test_the_card_does_not_call_label_free_evidence_wer(adapted, tmp_path):
    card = card_of(adapted / "pretrained-plain", tmp_path)
    done = json.loads((adapted / "pretrained-plain/results.json").read_text())["adaptation"]
    assert "WER was not measured" in card and "WER %" not in card
    assert f"{done['candidates'][-1]['drift']:.1%}" in card and "no gain was measured" in card
    assert f"**Untranscribed target audio:** {done['minutes']['target']:.1f} min" in card
    assert all(fact in card for fact in ("start, a local model", "self-training", "model-labelled", "by rule last"))
    assert "base_model" not in card


def test_the_card_gives_the_scores_of_best_ckpt_only(adapted, tmp_path):
    model = shutil.copytree(adapted / "pretrained-accents", tmp_path / "run")
    results = json.loads((model / "results.json").read_text())
    results["adaptation"]["model_labelled_by"] = ["/home/ana/teacher/best.ckpt", "openai/whisper-tiny"]
    (model / "results.json").write_text(json.dumps(results))
    card = card_of(model, tmp_path / "best", accent="CN")
    assert re.search(rf"\n    overall +5 +3 +{100 * results['overall']['wer']:.1f} ", card)
    assert "only those for CN" in card
    assert {line[:4] for line in card.splitlines() if ODD_ACCENT in line} == {" " * 4}  # only ever shown as code
    assert "model-labelled by teacher, openai/whisper-tiny" in card and "/home" not in card
    assert not any(row["reference"] in card or row["speaker"] in card for row in results["utterances"])
    card = card_of(model / "last.ckpt", tmp_path / "last")
    assert "WER" not in card and "not its selected one" in card


@pytest.mark.parametrize("run", ["format-1/adapted", "format-2/pieces"])
def test_the_card_of_a_stored_run_says_what_its_results_say(run):
    model = Path(__file__).with_name("stored") / run
    about, results = load_network(model).about, json.loads((model / "results.json").read_text())
    card = model_card(str(model), about, results, None)
    assert re.search(rf"overall +1 +1 +{100 * results['overall']['wer']:.1f} ", card) and "Same speaker" not in card
    results |= {"same_speaker": 1, "trained_on": results["overall"], "model_labelled_references": {"/home/a/m": 1}}
    results["adaptation"]["minutes"]["source_dev"] = 2
    results["terms"] = {"said": 1, "errors": [{"term": "Zebedee", "error": "missed", "heard": "zebra"}]}
    card = model_card(str(model), about, results, None)
    assert "Zebedee" not in card
    assert "Same speaker: 1 of the 1" in card and "Every one of these clips was trained on" in card
    assert "measure forgetting:** 2.0 min" in card and "model-labelled by m." in card and "/home" not in card


def test_the_check_uses_the_runs_audio_and_else_real_speech(trained, tmp_path):
    check = export(trained, tmp_path / "one")
    assert "the run was scored on" in str(check) and check.wer[0] == check.wer[1] < 0.5
    model = shutil.copytree(trained, tmp_path / "run")
    (model / "results.json").write_text((trained / "results.json").read_text().replace(".wav", ".gone"))
    check = export(model, tmp_path / "two")
    assert "10 s of the English speech that comes with" in str(check) and check.wer is None


def test_a_long_recording_is_checked_in_pieces_and_silence_is_not(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(type(load_network(tiny).encoder), "max_seconds", 2)
    soundfile.write(tmp_path / "long.wav", noise(80_000), 16000)
    soundfile.write(tmp_path / "silent.wav", np.zeros(16_000), 16000)
    pieces = export(tiny, tmp_path / "out", "huggingface", check=[tmp_path]).clips.utterances
    assert len(pieces) > 2 and sum(piece.duration for piece in pieces) == pytest.approx(5)


@pytest.mark.parametrize("fault", ["front end", "not a number", "frames", "int8"])
def test_a_wrong_graph_is_never_written(cli, trained, tmp_path, monkeypatch, fault):
    faults = {"not a number": lambda x, epsilon: x * torch.nan, "frames": lambda x, epsilon: x[..., 3:]}
    monkeypatch.setattr(graphs, "_standardised", faults.get(fault, lambda x, epsilon: -x))
    options = ["--int8"] * (fault == "int8")
    status, out, err = cli("export", trained, "--format", "onnx", "--out", tmp_path / "out", *options)
    assert (status, out) == (2, "") and "was not written" in err and "Limit" in err
    assert not list(tmp_path.iterdir())


def test_lost_adapters_or_a_wrong_tokenizer_fail_the_check(adapted, tiny, tmp_path, monkeypatch):
    merged, files = run.merged_weights, huggingface.tokenizer_files
    with monkeypatch.context() as patch, pytest.raises(InputError, match="past a limit"):
        patch.setattr(run, "merged_weights", lambda encoder, voice: merged(load_network(tiny).encoder, voice))
        export(adapted / "pretrained-plain", tmp_path / "out", "huggingface")
    monkeypatch.setattr(huggingface, "tokenizer_files", lambda _, settings: files(Vocabulary(), settings))
    with pytest.raises(InputError, match="past a limit"):
        export(tiny, tmp_path / "out", "huggingface")


def test_mistakes_are_named_and_nothing_is_overwritten(cli, trained, exported, tmp_path):
    (tmp_path / "file").write_text("mine")
    before, new = sorted(trained.iterdir()), tmp_path / "new"
    for options, message in (
        (["huggingface", "--out", new], "Use --format onnx"),
        (["huggingface", "--out", new, "--int8"], "--int8 applies to --format onnx"),
        (["onnx", "--out", new, "--accent", "CN"], "Leave --accent out"),
        (["onnx", "--out", new, "--check", tmp_path / "absent.wav"], "no such file or folder"),
        (["onnx", "--out", new, "--check", tmp_path], "holds no audio files"),
        (["onnx", "--out", tmp_path / "file"], "is a file"),
        *((["onnx", "--out", folder], "is not empty") for folder in (trained, exported, tmp_path)),
    ):
        status, out, err = cli("export", trained, "--format", *options)
        assert (status, out) == (2, "") and message in err
    assert sorted(trained.iterdir()) == before and list(tmp_path.iterdir()) == [tmp_path / "file"]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("speech_da.json", b'"format_version": 1', b'"format_version": 2', "Upgrade speech-da"),
        ("speech_da.json", b'"symbols"', b'"signs"', "damaged"),
        ("speech_da.json", b'"z"', b'"z", "extra"', "same export"),
        ("model.onnx", b"LSTM", b"", "cannot be opened"),
    ],
)
def test_a_damaged_export_is_named(exported, tmp_path, name, old, new, message):
    folder = shutil.copytree(exported, tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes().replace(old, new))
    with pytest.raises(InputError, match=message):
        speech_da.load(folder)


def test_a_missing_extra_is_named(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "speech_da.export.tracing", raising=False)
    with pytest.raises(InputError, match=r'pip install "\.\[onnx\]"'):
        export(trained, tmp_path / "out")


def test_an_onnx_export_teaches_but_does_not_learn(cli, published, exported, corpus, tmp_path):
    given = {"target": [corpus / "CN/train.jsonl"], "overrides": QUICK}
    results = adapt(published, tmp_path / "taught", teacher=str(exported), **given)
    assert results["adaptation"]["model_labelled_by"] == [str(exported)]
    with pytest.raises(InputError, match="is an ONNX export"):
        adapt(exported, tmp_path / "run", **given)
    start = ["--set", f"pooling.start={exported}"]
    status, _, err = cli("train", "pooling/accents", "--data", corpus, "--out", tmp_path / "run", *start)
    assert status == 2 and "is an ONNX export" in err
