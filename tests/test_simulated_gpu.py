"""Every command's model path on a simulated GPU, which refuses what a real one would."""

import json

import numpy as np
import pytest
import soundfile
import torch
from example_support import review_rows, small_flags, small_recipe, write_table
from pretrained_support import KINDS, save_tiny_model
from simulated_gpu import simulated_gpu, windows_file_rules
from support import assert_same_weights, read_rows, say, stored, tiny_recipe, train_arguments, write_rows

import speech_da
from speech_da.adaptation import adapt, teacher
from speech_da.comparison.cell import run_cell
from speech_da.comparison.plan import plan_cells
from speech_da.comparison.run import open_task
from speech_da.inference import Recognizer, recognizer, suta
from speech_da.manifest import read_manifest
from speech_da.models.families import families
from speech_da.training import train

FAMILIES = {families()[model_type]: kind for kind, (model_type, _) in reversed(KINDS.items())}
QUICK = ["trainer={max_steps: 1, precision: 32}", "adapt={batch_seconds: 1, vad: false, blend: 0.5}"]
QUICK += ["objectives.self_training.language_model=none", "selection={rule: last, patience: null}"]
ALL_OBJECTIVES = ["objectives.self_training={weight: 1, language_model: none}", "trainer.max_steps=2"]


@pytest.fixture(autouse=True)
def strict_and_quick(monkeypatch):
    monkeypatch.setattr(suta, "STEPS", 1)
    monkeypatch.setattr("gc.collect", lambda: 0)  # which would take longer than the rest
    with windows_file_rules():
        yield


@pytest.fixture
def few(corpus, tmp_path):
    """Two small manifests, which share no clip."""
    rows = [
        {**row, "audio_filepath": str(corpus / "IN" / row["audio_filepath"])}
        for row in read_rows(corpus / "IN/train.jsonl")
    ]
    write_rows(tmp_path / "heard.jsonl", rows[:3])
    write_rows(tmp_path / "read.jsonl", rows[3:6])
    return tmp_path / "heard.jsonl", tmp_path / "read.jsonl"


def test_the_simulation_refuses_what_a_gpu_does():
    with simulated_gpu():
        here, there = torch.ones(2), torch.ones(2, device="cuda")
        assert (there[here.long()] * here[0]).device == torch.device("cuda:0") and there.cpu().numpy().sum() == 2
        for mistake in [
            lambda: there + here,
            lambda: there + there.to("cuda:1"),
            lambda: here[there.long()],
            lambda: here.sum().add_(there.sum()),
            lambda: torch.stack([here[0], there[0]]),
            lambda: torch.nn.Linear(2, 2)(there),
            lambda: torch.nn.LSTM(2, 2).to("cuda").eval()(there[None])[0].sum().backward(),
            lambda: np.asarray(there[1:]),
        ]:
            with pytest.raises((RuntimeError, TypeError), match=r"same device|training mode|to numpy"):
                mistake()
    with simulated_gpu("mps"), pytest.raises(TypeError, match="float64"):
        torch.ones(2, device="mps").double()


def test_training_and_resuming_follow_the_cpu_in_whole_float32(cli, corpus, tmp_path):
    settings = [*ALL_OBJECTIVES, "optimizer={schedule: constant, warmup: 0}", "objectives.adversarial.ramp=false"]
    train(tiny_recipe(*settings), corpus, tmp_path / "cpu")
    with simulated_gpu() as gpu:
        for more in (["--set", "trainer.max_steps=1"], ["--resume"]):
            status, _, err = cli(*train_arguments(corpus, tmp_path / "gpu", *settings), *more, "--device", "cuda:1")
            assert status == 0, err
    assert gpu.ran_on == {"cuda:1"} and gpu.tf32 == {False}
    assert_same_weights(tmp_path / "gpu", tmp_path / "cpu", atol=1e-3)  # a quarter of one step


@pytest.mark.parametrize(("capability", "has_scaler"), [((8, 0), False), ((7, 5), True)])
def test_the_lstm_runs_in_float16_only_with_a_scaler(capability, has_scaler, corpus, tmp_path):
    recipe = tiny_recipe("trainer={precision: auto, accelerator: auto, max_steps: 1}", "objectives.reduction=sum")
    with simulated_gpu(capability=capability) as gpu:
        train(recipe, corpus, tmp_path)
        assert gpu.tf32 == {True, False} and not torch.backends.cudnn.allow_tf32  # on in training, off in scoring
    assert ("MixedPrecision" in stored(tmp_path)) == has_scaler


def test_training_on_mps_needs_neither_float64_nor_its_ctc_loss(corpus, tmp_path):
    with simulated_gpu("mps") as gpu:
        train(tiny_recipe(*ALL_OBJECTIVES, "trainer={precision: auto, accelerator: auto}"), corpus, tmp_path)
    assert gpu.ran_on == {"mps:0"}


def test_scoring_and_transcribing_with_every_option_follow_the_cpu(cli, trained, few, tmp_path, monkeypatch):
    monkeypatch.setattr(recognizer, "CLIP_SECONDS", 2)  # so that this is heard as a recording
    soundfile.write(tmp_path / "long.wav", say("ab ca " * 4), 16000)
    options = ["--suta", "--fast", "--hot-word", "cab", "--baseline", trained]
    expected = Recognizer.load(trained, "cpu", vad=False).transcribe(tmp_path / "long.wav")
    assert cli("evaluate", trained, few[0], *options, "--json", tmp_path / "cpu.json", "--device", "cpu")[0] == 0
    with simulated_gpu() as gpu:
        status, _, err = cli(
            "evaluate", trained, few[0], *options, "--json", tmp_path / "gpu.json", "--device", "CUDA:1"
        )
        assert status == 0, err
        assert Recognizer.load(trained, "cuda:1", vad=False).transcribe(tmp_path / "long.wav") == expected != ""
    assert gpu.ran_on == {"cuda:1"} and gpu.tf32 == {False}
    on_cpu, on_gpu = (json.loads((tmp_path / f"{name}.json").read_text())["overall"] for name in ("cpu", "gpu"))
    assert on_gpu["baseline"]["ctc_loss"] == pytest.approx(on_cpu["baseline"]["ctc_loss"], rel=1e-3)


@pytest.mark.parametrize("kind", sorted(FAMILIES.values()))
def test_every_family_adapts_and_is_scored(kind, few, tmp_path):
    model, clips = save_tiny_model(tmp_path / "model", kind), read_manifest(few[0])
    data = {"target": few[:1], "source": few[1:]}
    with simulated_gpu() as gpu:
        adapt(model, tmp_path / "run", **data, methods=["self-training+dauto"], overrides=QUICK, device="cuda:1")
    assert gpu.ran_on == {"cuda:1"} and True not in gpu.tf32
    expected = Recognizer.load(tmp_path / "run", "cpu", suta=True).score(clips[:1])
    with simulated_gpu("mps") as gpu:
        scores = Recognizer.load(tmp_path / "run", suta=True).score(clips[:1])
    assert gpu.ran_on == {"mps:0"} and scores[0].ctc_loss == pytest.approx(expected[0].ctc_loss, rel=1e-4)


@pytest.mark.parametrize("method", ["self-training", "hierarchical"])
def test_new_adapters_join_the_network_on_its_device(method, trained, few, tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "_MAX_CER", 99)
    settings = [*QUICK, *["adapt.weights=adapters"] * (method == "self-training")]
    data = {"target": few[:1], "labelled": few[1:], "teacher": str(trained)}
    with simulated_gpu() as gpu:
        adapt(trained, tmp_path / "run", **data, methods=[method], overrides=settings, device="cuda:1")
    assert gpu.ran_on == {"cuda:1"} and any("adapter" in name for name in stored(tmp_path / "run")["state_dict"])


def test_classifiers_train_predict_and_are_compared(cli, tmp_path):
    reviews, run = write_table(tmp_path / "reviews.csv", review_rows(40)), tmp_path / "run"
    short = ["trainer={max_steps: 2, validate_every_steps: 2}", "data={source: books, target: kitchen}"]
    methods = "compare={methods: [dauto+self-training, ladder, msda], search: none, seeds: 1}"
    task = open_task(small_recipe("reviews/amazon", *short, methods), reviews)
    with simulated_gpu() as gpu:
        for command in [
            ["train", "reviews/amazon", "--data", reviews, "--out", run, *small_flags(*short)],
            ["evaluate", run, reviews, "--baseline", run],
            ["predict", run, "a great plot"],
        ]:
            status, _, err = cli(*command, "--device", "cuda:1")
            assert status == 0, err
        assert gpu.ran_on == {"cuda:1"}
        for cell in plan_cells(task.recipe, {"books": "", "kitchen": ""}):
            (tmp_path / cell.name).mkdir()
            gpu.ran_on.clear()
            run_cell(cell, task, tmp_path / cell.name, wandb=False, device="cuda")
            assert gpu.ran_on - ({"cpu"} if cell.method == "msda" else set()) == {"cuda:0"}  # which is fitted there


def test_a_linear_model_stays_on_the_cpu_and_leaves_its_file_free(cli, tmp_path):
    reviews, run = write_table(tmp_path / "reviews.csv", review_rows(40)), tmp_path / "run"
    settings = ["--set", "pooling={learn_variances: false, rounds: 1, iterations: 2}", "--device", "cuda"]
    status, _, err = cli("train", "pooling/reviews", "--data", reviews, "--out", run, *settings)
    assert status == 0 and "runs on the CPU, so --device cuda has no effect" in err
    model = speech_da.load(run)
    model.save(run / "best.ckpt")
    assert speech_da.load(run).predict("a great plot") == model.predict("a great plot")
