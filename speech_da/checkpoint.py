"""The stored form of a run: its folder's file names, and what we add to a Lightning checkpoint."""

import errno
import logging
import os
import pickle
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch

from speech_da.about import About, Kind
from speech_da.errors import InputError
from speech_da.files import write_atomically
from speech_da.unfinished import is_unfinished, require_finished

log = logging.getLogger(__name__)

FORMAT_VERSION = 2  # version 1 lacks word pieces, narrowed weights and `frozen_in`, and reads as it is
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


class ModelName(NamedTuple):
    place: str  # a folder, or a hub's `owner/name`
    revision: str | None
    language: str | None

    def __str__(self) -> str:
        return self.place + f"@{self.revision}" * bool(self.revision) + f":{self.language}" * bool(self.language)


def split_name(model: str | os.PathLike[str]) -> ModelName:
    """`facebook/mms-1b-all@v1:fra` names a model, its revision and one of its languages, those two in any order."""
    place, marked = str(model), {}
    while not os.path.exists(place):  # noqa: PTH110 (Path's own test raises on a name that is too long)
        if not (named := re.fullmatch(r"(.{2,})(:[\w-]+|@[\w./+-]+)", place)) or named[2][0] in marked:
            break
        place, marked[named[2][0]] = named[1], named[2][1:]
    return ModelName(place, marked.get("@"), marked.get(":"))


def is_huggingface(model: str | os.PathLike[str]) -> bool:
    """A folder with a model's configuration, or a hub name such as `facebook/wav2vec2-base-960h`."""
    path = Path(model := split_name(model).place)
    if path.exists():
        return (path / "config.json").is_file() and not (path / BEST).exists()
    mistyped_path = path.suffix == ".ckpt" or path.parent.is_dir()
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)) and not mistyped_path


def is_on_hub(model: str | os.PathLike[str]) -> bool:
    return is_huggingface(model) and not Path(split_name(model).place).exists()


def kind_of(model: str | os.PathLike[str]) -> Kind:
    is_foreign = onnx_folder(model) or is_huggingface(model)
    return "speech" if is_foreign else about_in(read_checkpoint(find_checkpoint(model))).kind


def about_in(stored: dict[str, Any]) -> About:
    return About(stored[KEY])


def read_model(model: str | os.PathLike[str]) -> dict[str, Any]:
    """A run's selected checkpoint or a named one, with all of its weights."""
    stored = read_checkpoint(path := find_checkpoint(model))
    about = about_in(stored)
    if is_unfinished(path.parent):  # the file was asked for by name
        log.warning("%s holds a run that has not finished, so %s is not its final model.", path.parent, path.name)
    if about.frozen_in:
        beside = path.with_name(BEST)
        if not beside.is_file() or about_in(whole := read_checkpoint(beside)).frozen_digest != about.frozen_digest:
            raise InputError(
                f"{path}: its frozen weights are in its run's {BEST}. Put that file beside it, or finish the run."
            )
        stored["state_dict"] = whole["state_dict"] | stored["state_dict"]
    return stored


def find_checkpoint(model: str | os.PathLike[str]) -> Path:
    """A run folder means its selected checkpoint."""
    refuse_onnx(model)
    path = Path(model)
    if path.is_file():
        return path
    require_finished(path)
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
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        if os.strerror(errno.ENOMEM) in str(error):  # PyTorch has no class for it
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM), str(path)) from None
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
