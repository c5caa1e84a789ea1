import json
import os
import re
import subprocess
from dataclasses import replace

import jiwer
import numpy as np
import pytest
import soundfile
import torch
from pretrained_support import save_tiny_model
from support import TINY, command, edit_rows, read_rows, say, stored, tiny_recipe, write_rows

import speech_da
from speech_da import terminal
from speech_da.training import train


def test_train_prints_scores_and_will_not_reuse_its_default_folder(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = [part for setting in [*TINY, "data.target=in"] for part in ("--set", setting)]
    status, out, err = cli("train", "accent/dann", "--data", corpus, *settings)
    assert status == 0 and "\nIN " in out and "by rule source-dev" in out
    assert "Step 6 of 6" in err and "Step" not in out
    assert stored(tmp_path / "checkpoints" / "dann-US-IN-seed0")["speech_da"]["format_version"] == 2
    status, _, err = cli("train", "accent/dann", "--data", corpus, *settings)
    assert status == 2 and "--resume" in err


def test_evaluate_agrees_with_jiwer_on_single_transcriptions(cli, corpus, trained, tmp_path):
    train(tiny_recipe(), corpus, tmp_path / "poor")
    manifests = [corpus / accent / "test.jsonl" for accent in ("US", "CN")]
    status, out, _ = cli(
        "evaluate", trained, *manifests, "--baseline", tmp_path / "poor", "--json", tmp_path / "r.json"
    )
    results = json.loads((tmp_path / "r.json").read_text())
    assert status == 0 and results["format_version"] == 1 and "better" in out
    references = [row["text"] for manifest in manifests for row in read_rows(manifest)]
    for model, key, figures in (
        (trained, "hypothesis", results["overall"]),
        (tmp_path / "poor", "baseline_hypothesis", results["overall"]["baseline"]),
    ):
        recognizer = speech_da.load(model)
        heard = [recognizer.transcribe(row["audio_filepath"]) for row in results["utterances"]]
        assert [row[key] for row in results["utterances"]] == heard
        assert (figures["wer"], figures["cer"]) == (jiwer.wer(references, heard), jiwer.cer(references, heard))
    assert results["domains"]["US"]["wer"] < 0.2 and results["domains"]["CN"]["utterances"] == 6
    assert results["overall"]["ctc_loss"] == pytest.approx(np.mean([u["ctc_loss"] for u in results["utterances"]]))


def test_evaluate_ignores_style_and_reports_what_it_cannot_score(cli, own_corpus, trained, tmp_path):
    manifest = own_corpus / "US" / "test.jsonl"

    def scored():
        _, _, err = cli("evaluate", trained, manifest, "--json", tmp_path / "r.json")
        return json.loads((tmp_path / "r.json").read_text()), err

    clean, _ = scored()
    rows = [{**row, "text": f'"{row["text"].upper().replace(" ", ", ")}!"'} for row in read_rows(manifest)]
    write_rows(manifest, rows)
    edit_rows(manifest, accent=None)
    assert scored()[0]["domains"] == clean["domains"]

    rows[0]["text"] += " ωω"
    rows[1]["text"] += " abc" * 30
    write_rows(manifest, rows)
    results, err = scored()
    assert results["unknown_characters"] == {"ω": 2} and "outside the vocabulary" in err
    assert results["overall"]["too_short_for_ctc"] == 1 and "test.jsonl:2" in err
    assert results["overall"]["wer"] >= 31 / 43


def test_transcribe_takes_any_rate_and_survives_a_bad_file(cli, trained, tmp_path):
    for rate in (8000, 44100):
        soundfile.write(tmp_path / f"[{rate}].flac", np.stack([say("ab ca", rate)] * 2, axis=1), rate)
    assert cli("transcribe", trained / "best.ckpt", tmp_path / "[8000].flac")[:2] == (0, "ab ca\n")
    status, out, err = cli("transcribe", trained, tmp_path / "[red].wav", tmp_path / "[44100].flac", "--format", "json")
    assert json.loads(out).items() >= {"audio_filepath": str(tmp_path / "[44100].flac"), "text": "ab ca"}.items()
    assert status == 2 and "[red].wav: no such audio file" in err


class RunsCode:
    def __reduce__(self):
        return pytest.fail, ("a checkpoint ran code",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"state_dict": {}}, "holds no speech-da recipe"),
        ({"speech_da": RunsCode()}, "not a speech-da checkpoint"),
        ({"speech_da": {"recipe": {}, "format_version": 99}}, "Upgrade speech-da"),
        (None, "damaged"),
    ],
)
def test_unusable_checkpoint(cli, trained, tmp_path, content, message):
    if content:
        torch.save(content, tmp_path / "m.ckpt")
    else:
        (tmp_path / "m.ckpt").write_bytes((trained / "best.ckpt").read_bytes()[:5000])
    status, out, err = cli("transcribe", tmp_path / "m.ckpt", "a.wav")
    assert (status, out) == (2, "") and message in err and len(err.splitlines()) == 1


def test_json_never_replaces_a_manifest(cli, own_corpus, trained):
    manifest = own_corpus / "US" / "test.jsonl"
    assert cli("evaluate", trained, manifest, "--json", manifest)[0] == 2
    assert len(read_rows(manifest)) == 6


def test_recipes_lists_and_prints(cli):
    assert all(f"accent/{name} " in cli("recipes")[1] for name in ("no-adapt", "dann", "dauto", "paper"))
    assert "hidden_size: 1024" in cli("recipes", "accent/paper")[1]
    status, _, err = cli("recipes", "accent/dato")
    assert status == 2 and "Did you mean accent/dauto?" in err


@pytest.fixture
def small_demo(monkeypatch):
    from speech_da.cli import demo
    from speech_da.data_prep.corpora import synthetic

    clips = {accent: {"train": 12, "dev": 2, "test": 6} for accent in ("US", "CN", "IN")}
    for name in ("FEW_WORDS", "REQUESTS"):
        monkeypatch.setattr(synthetic, name, replace(getattr(synthetic, name), clips=clips))
    monkeypatch.setattr(demo, "_METHODS", {name: [*own, *TINY] for name, own in demo._METHODS.items()})
    return demo


def test_demo_goes_on_to_a_pretrained_model_or_says_why_not(cli, tmp_path, small_demo, monkeypatch):
    out = tmp_path / "demo"
    (out / "synthetic-speech").mkdir(parents=True)  # as an earlier release left it
    monkeypatch.setattr(small_demo, "_PRETRAINED", str(tmp_path / "model"))
    status, said, _ = cli("demo", "--out", out, "--adapt")
    assert status == 0 and "Baseline WER" in said and "could not be fetched" in said
    save_tiny_model(tmp_path / "model", "granite")
    monkeypatch.setattr(small_demo, "_ADAPTING", [*small_demo._ADAPTING, "trainer={max_steps: 1, precision: 32}"])
    status, said, _ = cli("demo", "--out", out, "--adapt")
    results = json.loads((out / "seed-0/pretrained/results.json").read_text())
    assert status == 0 and f"{results['overall']['wer']:.1%} after" in said and "--target YOUR_FOLDER" in said
    assert results["adaptation"]["rule"] == "label-free" and str(out / "seed-0/pretrained/report.html") in said


def test_accents_change_sounds_and_leave_words():
    from speech_da.data_prep.corpora.pronunciation import pronounced

    said = [re.sub(r"['|]", "", pronounced("three milk", accent)) for accent in ("US", "CN", "IN")]
    assert [text.replace(";", "") for text in said] == ["[[Tri: mIlk]]", "[[sri: milk@]]", "[[t[@*i: mIl@k]]"]


def test_demo_trains_both_methods_and_can_be_run_again(cli, tmp_path, small_demo):
    status, out, _ = cli("demo", "--out", tmp_path)
    assert status == 0 and "synthetic" in out and "Baseline WER" in out and "speech-da transcribe" in out
    assert cli("demo", "--out", tmp_path)[:2] == (0, out)
    heads = {m: any("objectives" in key for key in stored(tmp_path / m)["state_dict"]) for m in ("no-adapt", "dauto")}
    assert heads == {"no-adapt": False, "dauto": True}
    splits = [[r for m in tmp_path.glob(f"*/*/{split}.jsonl") for r in read_rows(m)] for split in ("train", "test")]
    for key in ("text", "speaker"):
        assert splits[0] and not {row[key] for row in splits[0]} & {row[key] for row in splits[1]}


def test_text_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (tmp_path / "r.yaml").write_text("description: caf\u00e9", encoding="utf-8")
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command("recipes", tmp_path / "r.yaml"), env=ascii_only, capture_output=True, check=True)
    assert rb"caf\xe9" in done.stdout


def test_slow_work_says_how_far_it_is_where_no_bar_can_be_drawn(monkeypatch):
    lines, now = [], [0]
    monkeypatch.setattr(terminal.log, "info", lambda text, *values: lines.append(text % values))
    with terminal.progress_bar() as bar:
        bar.get_time = lambda: now[0]
        task = bar.add_task("Scoring", total=10)
        for now[0] in range(10, 80, 10):
            bar.advance(task)
    assert lines == ["Scoring: 3 of 10, about 0:01:10 left.", "Scoring: 6 of 10, about 0:00:40 left."]
