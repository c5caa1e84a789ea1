"""From a recipe, a checkpoint or a Hugging Face name to the network that training and inference use."""

import os
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import nn

from speech_da import checkpoint
from speech_da.config import Recipe
from speech_da.heads import CTCHead
from speech_da.models.deepspeech import DeepSpeech2
from speech_da.models.finetuning import SpeechEncoder, add_adapters
from speech_da.models.pretrained import PretrainedEncoder
from speech_da.models.spec_augment import SpecAugment
from speech_da.text import Vocabulary


@dataclass
class Network:
    """A trained encoder and head. `about` holds what a checkpoint needs to build them again."""

    encoder: SpeechEncoder
    head: CTCHead
    about: dict[str, Any]


def build_augment(recipe: Recipe) -> SpecAugment:
    return SpecAugment(**recipe.augment.model_dump(exclude={"speeds"}))


def build_encoder(recipe: Recipe) -> DeepSpeech2:
    return DeepSpeech2(**recipe.model.model_dump(), augment=build_augment(recipe))


def load_network(model: str | os.PathLike[str]) -> Network:
    """Open a run folder, a checkpoint file, or a Hugging Face name or folder."""
    with torch.random.fork_rng(devices=[]):  # loading a model should not move the caller's random state
        if checkpoint.is_huggingface(model):
            return _from_huggingface(str(model))
        return _from_checkpoint(checkpoint.read_checkpoint(checkpoint.find_checkpoint(model)))


def _from_huggingface(name: str) -> Network:
    from speech_da.models import huggingface

    backbone, output, vocabulary, settings = huggingface.load_ctc(name)
    head = CTCHead(output.in_features, vocabulary)
    head.output.load_state_dict(output.state_dict())
    about = {"pretrained": settings, "vocabulary": asdict(vocabulary)}
    return Network(PretrainedEncoder(backbone, settings["normalise"]), head, about)


def _from_checkpoint(stored: dict[str, Any]) -> Network:
    about = stored[checkpoint.KEY]
    encoder: SpeechEncoder
    if settings := about.get("pretrained"):
        from speech_da.models import huggingface

        encoder = PretrainedEncoder(huggingface.empty_backbone(settings["config"]), settings["normalise"])
    else:
        encoder = build_encoder(Recipe.model_validate(about["recipe"]))
    if rank := about.get("adapter_rank"):
        add_adapters(encoder, rank)
    head = CTCHead(encoder.layer_sizes[-1], Vocabulary(**about["vocabulary"]))
    weights = {key: value.clone() for key, value in stored["state_dict"].items() if not key.startswith("objectives.")}
    nn.ModuleDict({"encoder": encoder, "head": head}).load_state_dict(weights, assign=True)
    return Network(encoder, head, about)
