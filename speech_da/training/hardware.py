"""Devices, precision and launchers."""

import logging
import os
import warnings
from typing import Any

import torch
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning.utilities import rank_zero_only

from speech_da.config import Recipe
from speech_da.devices import DeviceName, choose_device, parse_device
from speech_da.errors import InputError
from speech_da.precision import has_fast_bfloat16


def trainer_hardware(recipe: Recipe, devices: int | None, device: DeviceName = None) -> dict[str, Any]:
    """The Trainer's arguments. Under torchrun or srun, nodes and devices are the launcher's.

    `device`, if given, takes the place of `trainer.accelerator`.
    """
    environment, nodes, launched = _launcher(devices)
    if launched and devices not in (None, launched):
        raise InputError(f"--devices is {devices}, but the launcher started {launched} on this node. Leave it out.")
    devices = launched or devices or 1
    asked = recipe.trainer.accelerator if device is None else device
    own = choose_device(asked if nodes * devices == 1 else device_of_rank(asked, devices, environment.local_rank()))
    if recipe.data.batch_size < nodes * devices:
        raise InputError(
            f"data.batch_size is {recipe.data.batch_size}, which {nodes * devices} devices must share. "
            f"Set it to at least {nodes * devices}."
        )
    if own.type not in ("cpu", "cuda", "mps"):
        raise InputError(f"--device {own}: nothing can be trained there. Choose auto, cpu, cuda, cuda:N or mps.")
    return {
        "accelerator": own.type,
        "devices": [own.index] if own.type == "cuda" and own.index and devices == 1 else devices,
        "num_nodes": nodes,
        "strategy": "ddp" if nodes * devices > 1 else "auto",
        "precision": _precision(recipe.trainer.precision, own),
        "plugins": [environment],
    }


def own_device(hardware: dict[str, Any]) -> torch.device:
    """Where this rank will train, known before the Trainer starts."""
    if hardware["accelerator"] != "cuda":
        return torch.device(hardware["accelerator"])
    cards = hardware["devices"] if isinstance(hardware["devices"], list) else range(hardware["devices"])
    return torch.device("cuda", cards[hardware["plugins"][0].local_rank() if len(cards) > 1 else 0])


def device_of_rank(asked: DeviceName, devices: int, local_rank: int) -> torch.device:
    """For one of several processes. None falls back by itself, or the others would wait for it for ever."""
    kind = parse_device(asked) or torch.device("cuda" if torch.cuda.device_count() else "cpu")
    if kind.type == "cpu":
        return kind
    if kind.type != "cuda" or (kind.index is not None and devices > 1):
        raise InputError(
            f"--device {kind} is one device, which several processes cannot share. Leave --devices out, or pass "
            "--device cuda and choose the cards with CUDA_VISIBLE_DEVICES."
        )
    if devices > torch.cuda.device_count():
        remedy = "Lower --devices"
        if _is_under_srun() and int(os.environ.get("SLURM_NTASKS", 1)) > 1:
            remedy = (
                f"Each task must see all of its node's: give srun --gpus-per-node {devices}, and no --gpus-per-task"
            )
        raise InputError(
            f"GPUs: {devices} asked for, {torch.cuda.device_count()} found. {remedy}, or pass --device cpu."
        )
    return torch.device("cuda", kind.index or local_rank)


def describe_hardware(hardware: dict[str, Any]) -> str:
    return f"{world_size(hardware)} x {hardware['accelerator'].upper()}, precision {hardware['precision']}"


def world_size(hardware: dict[str, Any]) -> int:
    devices = hardware["devices"]  # a count, or a list of cards
    return (len(devices) if isinstance(devices, list) else devices) * hardware["num_nodes"]


def is_first_rank() -> bool:
    """Known from the launcher's variables, before the ranks have met."""
    return getattr(rank_zero_only, "rank", 0) == 0


def quieten_lightning() -> None:
    """Hide advice about Trainer arguments, which a user of the command cannot pass, and other ranks' echoes."""
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", category=FutureWarning, module="pytorch_lightning")
    warnings.filterwarnings("ignore", "Total length of `list` across ranks is zero")  # `adapt` judges by itself
    if not is_first_rank():
        logging.getLogger("speech_da").setLevel(logging.ERROR)


def _launcher(devices: int | None) -> tuple[ClusterEnvironment, int, int | None]:
    """The environment, the nodes, and the processes already started on each."""
    if TorchElasticEnvironment.detect():
        local = int(os.environ["LOCAL_WORLD_SIZE"])
        return TorchElasticEnvironment(), int(os.environ["WORLD_SIZE"]) // local, local
    if not SLURMEnvironment.detect() or (tasks := int(os.environ["SLURM_NTASKS"])) == 1:
        return LightningEnvironment(), 1, None
    if not _is_under_srun():  # a batch script runs once, and the other ranks would never come
        if devices:
            return LightningEnvironment(), 1, None
        raise InputError(
            f"This SLURM job has {tasks} tasks, but only srun starts them. Put srun in front of the command, or pass "
            "--devices N to use this node alone."
        )
    nodes, spread = int(os.environ["SLURM_NNODES"]), os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    if tasks % nodes or "," in spread:
        raise InputError(f"srun spread {tasks} tasks unevenly over {nodes} nodes. Give it --ntasks-per-node.")
    os.environ["SLURM_NTASKS_PER_NODE"] = str(tasks // nodes)  # Lightning insists, though --ntasks does not set it
    # Lightning's requeueing writes checkpoints of its own; --resume does that job.
    return SLURMEnvironment(auto_requeue=False), nodes, tasks // nodes


def _is_under_srun() -> bool:
    return "SLURM_STEP_ID" in os.environ


def _precision(asked: str, device: torch.device) -> str:
    if device.type == "cuda":
        with torch.cuda.device(device):
            runs = ["bf16-mixed", "16-mixed"] if has_fast_bfloat16("cuda") else ["16-mixed"]
        best = runs[0]
    else:
        # Only what was asked for is looked up, since a Mac's build may have no oneDNN.
        emulates = (device.type, asked) == ("cpu", "bf16-mixed") and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        runs = ["bf16-mixed"] if emulates else []
        best = "bf16-mixed" if has_fast_bfloat16(device.type) else "32"
    if asked not in ("auto", "32", *runs):
        where = "this processor" if device.type == "cpu" else device
        raise InputError(f"trainer.precision is {asked}, which {where} cannot run. Set it to auto.")
    return best if asked == "auto" else asked
