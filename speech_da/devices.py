"""The one place that chooses where a model runs, and says how much work fits there."""

import logging
import warnings
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from speech_da.errors import InputError, is_out_of_device_memory

log = logging.getLogger(__name__)

DeviceName = str | torch.device | None  # None means auto

_USUAL_MEMORY = 8 * 2**30  # what the sizes of batches on a CPU are made for
_TRIAL_SAMPLES = 70_000  # before macOS 15.1, MPS refuses a convolution with over 65,536 outputs


def choose_device(asked: DeviceName = None) -> torch.device:
    """A device that has just done some arithmetic. One that was named and cannot is refused.

    `auto` is a CUDA card, or else Apple's MPS, or else the CPU, with a warning if a GPU is there and does not work.
    """
    device = parse_device(asked) or _best_device()
    if fault := _fault_of(device):
        raise InputError(f"The device {device} cannot be used: {fault} To run without it, pass --device cpu.")
    if device.type == "cuda":
        allow_tf32(False)
    return device


def parse_device(asked: DeviceName) -> torch.device | None:
    """None for `auto`. It touches no hardware."""
    name = "auto" if asked is None else str(asked).strip().lower()
    if name == "auto":
        return None
    with suppress(RuntimeError):
        if str(device := torch.device(name)) == name:  # a large index wraps around
            return device
    raise InputError(f"--device {asked}: is no device. Choose auto, cpu, cuda, cuda:N or mps.")


def note_cpu_only(asked: DeviceName, what: str) -> None:
    """For a model that has no use for a GPU."""
    if (device := parse_device(asked)) and device.type != "cpu":
        log.warning("%s runs on the CPU, so --device %s has no effect.", what, device)


def allow_tf32(allowed: bool) -> None:
    """By default cuDNN rounds float32 to 10 bits in convolutions and LSTMs. This holds for the whole process."""
    # Once the newer `fp32_precision` has been set, torch.export and `cudnn.flags` raise an error.
    torch.backends.cudnn.allow_tf32 = allowed


def batch_scale(device: torch.device) -> float:
    """How many times a CPU's batch fits. It follows the card's whole memory, so that a run can be repeated."""
    if device.type != "cuda":
        return 1.0
    return min(8.0, torch.cuda.get_device_properties(device).total_memory / _USUAL_MEMORY)


@cache  # warns once
def _best_device() -> torch.device:
    # Once Lightning is imported, `cuda.is_available` merely counts cards too.
    name = "cuda" if torch.cuda.device_count() else "mps" if torch.backends.mps.is_available() else "cpu"
    if fault := _fault_of(torch.device(name)):
        log.warning("Running on the CPU, because %s cannot be used: %s", name, fault)
        return torch.device("cpu")
    return torch.device(name)


def _fault_of(device: torch.device) -> str | None:
    """Why the device does not work, and the remedy."""
    if device.type == "cpu":
        return None
    if device.type == "cuda" and not torch.backends.cuda.is_built():
        return "this build of PyTorch has no CUDA. docs/gpu.md says how to install one that has."
    if device.type == "cuda" and (device.index or 0) >= (cards := torch.cuda.device_count()):
        found = f"the last card is cuda:{cards - 1}" if cards else "no card was found"
        return f"{found}. See what nvidia-smi lists, and whether CUDA_VISIBLE_DEVICES hides it."
    if device.type == "mps" and not torch.backends.mps.is_available():
        return "it needs a Mac with Apple silicon."
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's own run to 20 lines
            agrees = torch.allclose(_trial(device), _trial(torch.device("cpu")), rtol=0.05)
    except Exception as error:  # drivers and builds fail with no common class
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        if is_out_of_device_memory(error):
            return f"its memory is full ({cause}). Close the programs that hold it."
        return f"{cause}. docs/gpu.md says what an older card, driver or system needs."
    return None if agrees else "its arithmetic differs from the CPU's. Update its driver, or the system."


def _trial(device: torch.device) -> Tensor:
    """A card can be counted, and even hold tensors, though PyTorch has no kernels for it."""
    with torch.autocast(device.type, enabled=False):
        ramp = torch.linspace(0, 1, _TRIAL_SAMPLES, dtype=torch.float32, device="cpu").to(device)
        frames = F.conv1d(ramp[None, None], ramp[-12:].reshape(4, 1, 3))[0]
        return (frames @ frames.T).cpu()
