"""From a recipe or a checkpoint to a network for images or texts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from speech_da import checkpoint
from speech_da.about import About
from speech_da.config import Recipe
from speech_da.data_prep.examples.rows import Features
from speech_da.errors import InputError
from speech_da.heads.classifier import ClassifierHead, RegressionHead, output_units
from speech_da.models import MLP, MSDA, LadderEncoder
from speech_da.models.build import load_weights


@dataclass
class Classifier:
    """A network for images or texts. Without `classes`, it predicts numbers."""

    encoder: MLP | LadderEncoder | MSDA
    head: ClassifierHead | RegressionHead
    features: Features
    classes: Sequence[str]
    selection: str | None = None

    @property
    def about(self) -> About:
        return About(features=vars(self.features), classes=self.classes)


def build_classifier(recipe: Recipe, features: Features, classes: Sequence[str]) -> Classifier:
    settings, size = recipe.classifier, features.size
    encoder: MLP | LadderEncoder | MSDA
    if settings.network == "ladder":
        outputs = output_units(len(classes))
        encoder = LadderEncoder(size, settings.hidden_sizes, outputs, settings.ladder_noise, settings.input_dropout)
        return Classifier(encoder, ClassifierHead(None, len(classes)), features, classes)
    if settings.network == "msda":
        encoder = MSDA(size, settings.msda_layers)
    else:
        encoder = MLP(size, settings.hidden_sizes, settings.dropout, settings.input_dropout)
    width = encoder.layer_sizes[-1]
    return Classifier(
        encoder, ClassifierHead(width, len(classes)) if classes else RegressionHead(width), features, classes
    )


def load_classifier(model: str | os.PathLike[str]) -> Classifier:
    """Open a run folder or a checkpoint file."""
    if (kind := checkpoint.kind_of(model)) != "classifier":
        remedy = "Use `transcribe`, or name" if kind == "speech" else "Here, name"
        raise InputError(f"{model}: is a {kind} model. {remedy} a network for images or texts.")
    stored = checkpoint.read_model(model)
    about = checkpoint.about_in(stored)
    with torch.device("meta"):
        network = build_classifier(about.recipe, Features(**about.features), about.classes)
    load_weights(network.encoder, network.head, stored)
    network.selection = about.selection
    return network
