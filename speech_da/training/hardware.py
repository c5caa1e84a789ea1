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
from speech_da.errors import InputError
from speech_da.precision import has_fast_bfloat16


def trainer_hardware(recipe: Recipe, devices: int | None) -> dict[str, Any]:
    """The Trainer's arguments. Under torchrun or srun, nodes and devices are the launcher's."""
    accelerator = recipe.trainer.accelerator
    if accelerator == "auto":
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    environment, nodes, launched = _launcher()
    if launched and devices not in (None, launched):
        raise InputError(f"--devices is {devices}, but the launcher started {launched} on this node. Leave it out.")
    devices = launched or devices or 1
    if accelerator == "cuda" and devices > torch.cuda.device_count():
        raise InputError(
            f"GPUs: {devices} asked for, {torch.cuda.device_count()} found. "
            "Lower --devices, or pass --set trainer.accelerator=cpu."
        )
    if recipe.data.batch_size < nodes * devices:
        raise InputError(
            f"data.batch_size is {recipe.data.batch_size}, which {nodes * devices} devices must share. "
            f"Set it to at least {nodes * devices}."
        )
    return {
        "accelerator": accelerator,
        "devices": devices,
        "num_nodes": nodes,
        "strategy": "ddp" if nodes * devices > 1 else "auto",
        "precision": _precision(recipe.trainer.precision, accelerator),
        "plugins": [environment],
    }


def describe_hardware(hardware: dict[str, Any]) -> str:
    return f"{world_size(hardware)} x {hardware['accelerator'].upper()}, precision {hardware['precision']}"


def world_size(hardware: dict[str, Any]) -> int:
    return hardware["devices"] * hardware["num_nodes"]


def is_first_rank() -> bool:
    """Known from the launcher's variables, before the ranks have met."""
    return getattr(rank_zero_only, "rank", 0) == 0


def quieten_lightning() -> None:
    """Hide advice about Trainer arguments, which a user of the command cannot pass, and other ranks' echoes."""
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", category=FutureWarning, module="pytorch_lightning")
    if not is_first_rank():
        logging.getLogger("speech_da").setLevel(logging.ERROR)


def _launcher() -> tuple[ClusterEnvironment, int, int | None]:
    """The environment, the nodes, and the processes already started on each."""
    if TorchElasticEnvironment.detect():
        local = int(os.environ["LOCAL_WORLD_SIZE"])
        return TorchElasticEnvironment(), int(os.environ["WORLD_SIZE"]) // local, local
    if SLURMEnvironment.detect() and (tasks := int(os.environ["SLURM_NTASKS"])) > 1:
        nodes = int(os.environ["SLURM_NNODES"])
        # Lightning's requeueing writes checkpoints of its own; --resume does that job.
        return SLURMEnvironment(auto_requeue=False), nodes, tasks // nodes
    return LightningEnvironment(), 1, None


def _precision(asked: str, accelerator: str) -> str:
    if asked == "auto":
        return "bf16-mixed" if has_fast_bfloat16(accelerator) else "16-mixed" if accelerator == "cuda" else "32"
    if accelerator == "cuda":
        return asked
    if asked == "16-mixed" or (asked == "bf16-mixed" and not torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        raise InputError(f"trainer.precision is {asked}, which this processor cannot run. Set it to auto.")
    return asked
