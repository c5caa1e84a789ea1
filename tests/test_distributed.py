"""Real processes, over gloo on loopback. Batches of 5 + 3 clips and one dev batch are uneven on two ranks."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from pretrained_support import save_tiny_model
from support import assert_same_weights, command, logged, tiny_recipe, train_arguments

from speech_da import InputError
from speech_da.adaptation import adapt
from speech_da.manifest import read_manifest
from speech_da.training import train
from speech_da.training.hardware import trainer_hardware

# SGD, since Adam would hide a gradient that is wrong by a constant factor. Dropout and augmentation are on.
SETTINGS = ["optimizer={name: sgd, learning_rate: 0.02}", "trainer={clip_norm: 0, accumulate: 2}", "data.target=CN,IN"]
SETTINGS += ["objectives.start=0.2"]  # one step in which the objectives' weights are unused
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "MASTER_ADDR": "127.0.0.1"}


@pytest.fixture(scope="module")
def one_rank(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("one-rank")
    train(tiny_recipe(*SETTINGS), corpus, out)
    return out


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def run_together(*launches):
    """Each launch is a command and its extra environment. Returns all standard output."""
    processes = [
        subprocess.Popen(arguments, env={**os.environ, **LOOPBACK, **extra}, stdout=subprocess.PIPE, text=True)
        for arguments, extra in launches
    ]
    try:
        output = "".join(process.communicate(timeout=240)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return output


def assert_same_run(run, one_rank, output):
    assert_same_weights(run, one_rank, atol=1e-5)
    for accent in ("US", "CN", "IN"):
        assert logged(run, f"dev/{accent}/utterances") == {3: 5, 5: 5}
    for key in ("train/loss", "train/ctc_loss", "train/gradient_norm", "dev/US/ctc_loss", "dev/IN/cer"):
        assert logged(run, key) == pytest.approx(logged(one_rank, key), rel=1e-4)
    assert json.loads((run / "results.json").read_text())["overall"]["utterances"] == 18
    assert output.count("overall") == 1


def test_two_devices_give_the_one_rank_run(corpus, one_rank, tmp_path):
    arguments = command(*train_arguments(corpus, tmp_path, *SETTINGS), "--devices", 2, "--wandb")
    assert_same_run(tmp_path, one_rank, run_together((arguments, {})))
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 1


def test_two_torchrun_nodes_give_the_one_rank_run(corpus, one_rank, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    job = ["-m", "speech_da", *train_arguments(corpus, tmp_path, *SETTINGS)]
    output = run_together(*(([*torchrun, f"--node-rank={node}", *job], {}) for node in (0, 1)))
    assert_same_run(tmp_path, one_rank, output)


def test_two_slurm_tasks_resume_a_one_rank_run(corpus, tmp_path):
    """With the variables that srun sets; SLURM itself is not run."""
    flat = [*SETTINGS, "optimizer={warmup: 0, schedule: constant}", "objectives={start: 0, adversarial.ramp: false}"]
    train(tiny_recipe(*flat), corpus, tmp_path / "one")
    train(tiny_recipe(*flat, "trainer.max_steps=4"), corpus, tmp_path / "two")
    job = {"SLURM_NTASKS": "2", "SLURM_NNODES": "2", "SLURM_STEP_ID": "0", "SLURM_LOCALID": "0"}
    job |= {"SLURM_JOB_NAME": "accents", "SLURM_JOB_ID": "1", "MASTER_PORT": free_port()}
    arguments = command(*train_arguments(corpus, tmp_path / "two", *flat), "--resume")
    output = run_together(*((arguments, {**job, "SLURM_PROCID": n, "SLURM_NODEID": n}) for n in "01"))
    assert_same_run(tmp_path / "two", tmp_path / "one", output)


@pytest.mark.parametrize("kind", ["wav2vec2", "granite"])
def test_two_devices_adapt_as_one_does(corpus, tmp_path, kind):
    """A source clip comes in some batches only, and only to the first rank."""
    model, target, source = save_tiny_model(tmp_path / "model", kind), corpus / "CN", corpus / "US" / "train.jsonl"
    settings = ["optimizer={name: sgd, learning_rate: 0.01}", "trainer={max_steps: 4, clip_norm: 0, accelerator: cpu}"]
    settings += ["trainer.precision=32", "adapt={batch_seconds: 1.5, vad: false}"]
    settings += ["selection.rule=last"]
    one = adapt(
        model, tmp_path / "one", target=[target], source=[source], methods=["dauto+self-training"], overrides=settings
    )
    arguments = ["adapt", model, "--target", target, "--source", source, "--method", "dauto+self-training"]
    arguments += [part for setting in settings for part in ("--set", setting)]
    output = run_together((command(*arguments, "--out", tmp_path / "two", "--devices", 2, "--wandb"), {}))
    assert_same_weights(tmp_path / "one", tmp_path / "two", atol=1e-5)
    two = json.loads((tmp_path / "two" / "results.json").read_text())
    assert [c["blank_rate"] for c in two["adaptation"]["candidates"]] == [
        c["blank_rate"] for c in one["adaptation"]["candidates"]
    ]
    for name in ("segments.jsonl", "labels.jsonl"):  # which the ranks made between them
        alone, shared = (read_manifest(tmp_path / run / name) for run in ("one", "two"))
        assert alone == shared and alone
    assert output.count("Label-free evidence") == 1 and len(list(tmp_path.glob("two/wandb/offline-run-*"))) == 1


def test_more_devices_than_clips_is_refused(corpus, tmp_path):
    with pytest.raises(InputError, match="Set it to at least 6"):
        train(tiny_recipe(), corpus, tmp_path, devices=6)


@pytest.mark.parametrize(
    ("job", "devices", "expected"),
    [
        ({}, None, "Put srun in front"),
        ({}, 2, (1, 2)),
        ({"SLURM_STEP_ID": "0"}, None, (2, 2)),
        ({"SLURM_STEP_ID": "0", "SLURM_STEP_TASKS_PER_NODE": "3,1"}, None, "unevenly"),
        ({"SLURM_STEP_ID": "0", "SLURM_GPUS_PER_TASK": "1"}, None, "--gpus-per-node 2"),
    ],
)
def test_a_slurm_job_starts_or_is_told_what_it_lacks(monkeypatch, job, devices, expected):
    monkeypatch.setattr(os, "environ", os.environ | job | {"SLURM_NTASKS": "4", "SLURM_NNODES": "2"})
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(job.get("SLURM_GPUS_PER_TASK", 0)))
    os.environ["SLURM_LOCALID"] = "0"
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            trainer_hardware(tiny_recipe(), devices, "auto")
    else:
        hardware = trainer_hardware(tiny_recipe(), devices, "auto")
        assert (hardware["num_nodes"], hardware["devices"]) == expected
