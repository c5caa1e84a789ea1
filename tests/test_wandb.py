import json
import os
import struct
import subprocess
import sys

import pytest
from support import command, logged, stored, tiny_recipe, train_arguments
from wandb.proto.wandb_internal_pb2 import Record

from speech_da.training import train


def read_records(path):
    """A .wandb file is a 7-byte header, then LevelDB log fragments in 32 KiB blocks."""
    data, position, payload = path.read_bytes(), 7, b""
    while position + 7 <= len(data):
        if (left := -position % 32768) < 7:
            position += left
        _, length, kind = struct.unpack_from("<IHB", data, position)
        payload += data[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):  # whole, or the last fragment
            yield Record.FromString(payload)
            payload = b""


def read_run(folder):
    history, config = {}, {}
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        for record in read_records(path):
            row = {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
            for key, value in row.items():
                history.setdefault(key, {})[row["trainer/global_step"]] = value
            config |= {item.key: json.loads(item.value_json) for item in record.config.update}
    return history, config


def test_an_offline_run_holds_the_metrics_and_the_recipe_but_no_speech_or_file_names(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["speech-da", "train", "--data", "patient-jones"])
    recipe = tiny_recipe(f"data.disk_cache={tmp_path / '.patient-jones'}")
    train(recipe, corpus, tmp_path, wandb=True)
    sent = [path for path in tmp_path.glob("wandb/offline-run-*/**/*") if path.is_file() and "logs" not in path.parts]
    assert [path.suffix for path in sent] == [".wandb"]
    assert b"patient-jones" not in sent[0].read_bytes() and tmp_path.parent.name.encode() not in sent[0].read_bytes()
    recipe = recipe.replace({"data.disk_cache": "(a local path)"})
    history, config = read_run(tmp_path)
    trained = ("ctc_loss", "reconstruction_loss", "adversarial_loss", "discriminator_accuracy", "target_blank_rate")
    for key in [f"train/{name}" for name in (*trained, "audio_seconds_per_second")]:
        assert len(history[key]) == 6 and history[key] == pytest.approx(logged(tmp_path, key))
    for key in ("dev/US/ctc_loss", "dev/CN/ctc_loss", "dev/US/wer", "dev/CN/wer"):
        assert len(history[key]) == 2 and history[key] == pytest.approx(logged(tmp_path, key))
    assert config == recipe.model_dump(mode="json")
    assert not list(tmp_path.rglob("*.table.json"))


def test_transcripts_are_logged_when_asked_for_and_resume_keeps_the_run_id(corpus, tmp_path):
    train(tiny_recipe("trainer.max_steps=2"), corpus, tmp_path, wandb=True)
    run_id = stored(tmp_path)["speech_da"]["wandb_id"]
    train(tiny_recipe("trainer.max_steps=3", "logging.sample_transcripts=2"), corpus, tmp_path, wandb=True, resume=True)
    assert {path.name for path in tmp_path.glob("wandb/offline-run-*/*.wandb")} == {f"run-{run_id}.wandb"}
    (path,) = tmp_path.glob("wandb/offline-run-*/files/**/*.table.json")
    table = json.loads(path.read_text())
    assert table["columns"] == ["accent", "reference", "hypothesis"]
    assert sorted(row[0] for row in table["data"]) == ["CN", "CN", "US", "US"]
    for accent, reference, _ in table["data"]:
        assert f'"text": "{reference}"' in (corpus / accent / "dev.jsonl").read_text()


def test_without_a_login_the_run_goes_on_offline(corpus, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("WANDB", "NETRC", "XDG"))}
    environment |= {"HOME": str(tmp_path), "WANDB_ERROR_REPORTING": "false", "WANDB_BASE_URL": "http://127.0.0.1:9"}
    arguments = command(*train_arguments(corpus, tmp_path / "run"), "--wandb")
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=240, check=True)
    assert "Not logged in to W&B" in done.stderr
    assert len(read_run(tmp_path / "run")[0]["train/loss"]) == 6
