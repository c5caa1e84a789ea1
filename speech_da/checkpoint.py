"""The stored form of a run: its folder's file names, and what we add to a Lightning checkpoint."""

import os
import pickle
import re
from pathlib import Path
from typing import Any

import torch

from speech_da.about import About, Kind
from speech_da.errors import InputError
from speech_da.files import write_atomically

FORMAT_VERSION = 1
KEY = "speech_da"  # our part of the checkpoint, which is an `About`
BEST = "best.ckpt"
LAST = "last.ckpt"
RESULTS = "results.json"  # describes BEST
ONNX_GRAPH = "model.onnx"
ONNX_SETTINGS = "speech_da.json"


def onnx_folder(model: str | os.PathLike[str]) -> Path | None:
    """The ONNX export that `model` names, by its folder or its graph, if it names one."""
    path = Path(model)
    folder = path.parent if path.name == ONNX_GRAPH else path
    return folder if (folder / ONNX_SETTINGS).is_file() else None


def refuse_onnx(model: str | os.PathLike[str]) -> None:
    """For whatever needs a model's weights."""
    if onnx_folder(model):
        raise InputError(
            f"{model}: is an ONNX export, which cannot be trained or exported again. "
            "Name the model that it was exported from."
        )


def is_huggingface(model: str | os.PathLike[str]) -> bool:
    """A folder with a model's configuration, or a hub name such as `facebook/wav2vec2-base-960h`."""
    path = Path(model)
    if path.exists():
        return (path / "config.json").is_file() and not (path / BEST).exists()
    mistyped_path = path.suffix == ".ckpt" or path.parent.is_dir()
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(model))) and not mistyped_path


def kind_of(model: str | os.PathLike[str]) -> Kind:
    return "speech" if onnx_folder(model) or is_huggingface(model) else about_in(read_model(model)).kind


def about_in(stored: dict[str, Any]) -> About:
    return About(stored[KEY])


def read_model(model: str | os.PathLike[str]) -> dict[str, Any]:
    return read_checkpoint(find_checkpoint(model))


def find_checkpoint(model: str | os.PathLike[str]) -> Path:
    """A run folder means its selected checkpoint."""
    refuse_onnx(model)
    path = Path(model)
    if path.is_file():
        return path
    if (path / BEST).is_file():
        return path / BEST
    if (path / LAST).is_file():
        raise InputError(f"{path}: no checkpoint has been selected yet. Resume the run, or name {path / LAST}.")
    raise InputError(
        f"{path}: not a model. Name a checkpoint, a run folder that holds {BEST}, an exported folder, "
        "or a Hugging Face name or folder."
    )


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Loads tensors and plain types only, so a checkpoint cannot run code."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
        raise InputError(f"{path}: damaged, or not a speech-da checkpoint. Name a run folder or its {BEST}.") from None
    if not isinstance(checkpoint, dict) or "recipe" not in checkpoint.get(KEY, ()):
        raise InputError(f"{path}: holds no speech-da recipe. Name a checkpoint from `speech-da train`.")
    if (version := checkpoint[KEY]["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {version}, and this release reads {FORMAT_VERSION}. Upgrade speech-da."
        )
    return checkpoint


def write_checkpoint(path: Path, stored: dict[str, Any]) -> None:
    with write_atomically(path) as file:
        torch.save(stored, file)
