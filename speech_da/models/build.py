"""From a recipe, a checkpoint, an export or a Hugging Face name to the network that training and inference use."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, overload

import torch
from torch import nn

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import Recipe
from speech_da.errors import InputError
from speech_da.heads import CTCHead
from speech_da.models.deepspeech import DeepSpeech2
from speech_da.models.exported import ExportedEncoder, ExportedHead, ExportSettings
from speech_da.models.finetuning import SpeechEncoder, add_accent_adapters, add_adapters
from speech_da.models.pretrained import PretrainedEncoder
from speech_da.models.spec_augment import SpecAugment
from speech_da.precision import widen
from speech_da.text import Vocabulary


@dataclass
class Network:
    """A trained encoder and head. `about` holds what a checkpoint needs to build them again."""

    encoder: SpeechEncoder
    head: CTCHead
    about: About

    def sized_like(self, recipe: Recipe) -> Recipe:
        """The recipe with this network's `model` section, from which its checkpoints build it again."""
        return recipe.model_copy(update={"model": self.about.recipe.model}) if self.about.stated_settings else recipe


@dataclass
class ExportedNetwork:
    """An ONNX export. It transcribes as a `Network` does, and has no weights to train."""

    encoder: ExportedEncoder
    head: CTCHead
    about: About


def build_augment(recipe: Recipe) -> SpecAugment:
    return SpecAugment(**recipe.augment.model_dump(exclude={"speeds", "telephone", "joined"}))


def build_encoder(recipe: Recipe) -> DeepSpeech2:
    return DeepSpeech2(**recipe.model.model_dump(), augment=build_augment(recipe))


@overload
def load_network(model: str | os.PathLike[str], trainable: Literal[True], *, as_stored: bool = False) -> Network: ...
@overload
def load_network(model: str | os.PathLike[str], *, as_stored: bool = False) -> Network | ExportedNetwork: ...
def load_network(
    model: str | os.PathLike[str], trainable: bool = False, *, as_stored: bool = False
) -> Network | ExportedNetwork:
    """Open a run folder, a checkpoint file, a Hugging Face name or folder, or, unless `trainable`, an ONNX export.

    Weights `as_stored` are not yet read from their file, and run only after `to_eight_bit` or `widen`.
    """
    if trainable:
        checkpoint.refuse_onnx(model)
    with torch.random.fork_rng(devices=[]):  # loading a model should not move the caller's random state
        if folder := checkpoint.onnx_folder(model):
            return _from_onnx(folder)
        if checkpoint.is_huggingface(model):
            return _from_huggingface(str(model), as_stored)
        if checkpoint.kind_of(model) != "speech":
            raise InputError(
                f"{model}: is a model of images or texts, not of speech. Use `predict`, or name a speech model."
            )
        return _from_checkpoint(checkpoint.read_model(model), as_stored)


def _from_onnx(folder: Path) -> ExportedNetwork:
    settings = ExportSettings.read(folder)
    about = About(vocabulary=asdict(settings.vocabulary), selection=settings.selection)
    return ExportedNetwork(ExportedEncoder(folder, settings), ExportedHead(settings.vocabulary), about)


def _from_huggingface(name: str, as_stored: bool) -> Network:
    from speech_da.models import huggingface

    encoder, weights, vocabulary, settings = huggingface.load_ctc(name, as_stored)
    head = _head_on(encoder, vocabulary)
    if head.output is not encoder.tied_output():
        head.output.load_state_dict(weights)
    return Network(encoder, head, About(pretrained=settings, vocabulary=asdict(vocabulary)))


def _head_on(encoder: SpeechEncoder, vocabulary: Vocabulary) -> CTCHead:
    tied = encoder.tied_output() if isinstance(encoder, PretrainedEncoder) else None
    with torch.device("meta" if tied else "cpu"):  # millions of random weights are slow to draw
        head = CTCHead(encoder.layer_sizes[-1], vocabulary)
    head.output = tied or head.output
    return head


def _from_checkpoint(stored: dict[str, Any], as_stored: bool) -> Network:
    about = checkpoint.about_in(stored)
    encoder: SpeechEncoder
    if settings := about.pretrained:
        from speech_da.models import huggingface

        encoder = huggingface.empty_encoder(settings)
    else:
        encoder = build_encoder(about.recipe)
    if rank := about.adapter_rank:
        add_adapters(encoder, rank)
    if settings := about.accent_adapters:
        add_accent_adapters(encoder, **settings)
    head = _head_on(encoder, Vocabulary(**about.vocabulary))
    load_weights(encoder, head, stored, as_stored)
    return Network(encoder, head, about)


def load_weights(encoder: nn.Module, head: nn.Module, stored: dict[str, Any], as_stored: bool = False) -> None:
    weights = {name: value for name, value in stored["state_dict"].items() if not name.startswith("objectives.")}
    (network := nn.ModuleDict({"encoder": encoder, "head": head})).load_state_dict(weights, assign=True)
    if not as_stored:
        widen(network)
