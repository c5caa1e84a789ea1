"""`make gpu-check` passes on a device that is right, and fails on one that is not."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from simulated_gpu import simulated_gpu

from speech_da.inference import suta
from speech_da.models.families import families


@pytest.fixture
def script(monkeypatch, cli):  # `cli` puts the log's level back afterwards
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    monkeypatch.setattr(suta, "STEPS", 1)
    monkeypatch.setattr("gc.collect", lambda: 0)
    module = import_module("gpu_check")
    for name in ("STEPS", "RESUMED_STEPS", "RECORDING_SECONDS"):
        monkeypatch.setattr(module, name, 1)
    return module


def test_it_has_a_model_of_every_family(script):
    assert {families()[family.model_type] for family in script.FAMILIES.values()} == set(families().values())


def test_every_check_runs_on_a_simulated_card(script, tmp_path, monkeypatch, capsys):
    options = ["--family", "wav2vec2", "--sizes", "tiny", "--json", str(tmp_path / "checks.json")]
    monkeypatch.setattr(sys, "argv", ["gpu_check.py", *options])
    with simulated_gpu():
        assert script.main() == 0, capsys.readouterr()
    rows = json.loads((tmp_path / "checks.json").read_text())["checks"]
    assert [row["check"] for row in rows] == ["build", "gradient", "adapt", "resume", "evaluate", "transcribe", "speed"]
    assert rows[-1]["figures"]["stock_step_speed"] > 0


def test_a_card_that_computes_wrongly_or_fills_up_fails(script, tmp_path, monkeypatch):
    exact = torch.nn.functional.linear

    def wrong(inputs, *weights):
        return exact(inputs, *weights) * (1.2 if inputs.is_cuda else 1)

    def speed():
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch.nn.functional, "linear", wrong)
    with simulated_gpu():
        checks = script.Checks("wav2vec2", torch.device("cuda"), "32", True, tmp_path)
        checks.in_order = lambda: [checks.build, checks.gradient, speed, checks.evaluate]
        built, gradient, full, scored = (row["error"] for row in script.check_family(checks))
    assert not built and "differs from the CPU's" in gradient and "differs" in scored and "Close other" in full
