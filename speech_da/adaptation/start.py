"""The starting model: the weights that will learn, how it listens, and what its checkpoints say of their origin."""

import hashlib
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from speech_da.about import About
from speech_da.adaptation.request import Request
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.decoding.documents import Documents
from speech_da.decoding.english import english
from speech_da.decoding.lm_names import lm_named
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance
from speech_da.models.build import Network, build_augment
from speech_da.models.eight_bit import to_eight_bit
from speech_da.models.finetuning import add_adapters, choose_weights
from speech_da.models.lineage import continued
from speech_da.precision import has_fast_eight_bit, is_large, widen
from speech_da.training.accents import add_pooling
from speech_da.training.build import seeded
from speech_da.training.hardware import own_device

_ENGLISH_SHARE = 0.5  # of the starting model's words; at 50% WER it is still about 0.8


def origin(request: Request, network: Network) -> About:
    """It names the start and what guides the labels, so that a resumed run can be held to them."""
    telling = [network.head.output.weight]
    if getattr(network.encoder, "adapters_alone", False):  # an earlier run changed nothing else
        telling += [weight for name, weight in network.encoder.named_parameters() if "adapter.up" in name]
    digest = hashlib.sha256(b"".join(weight.detach().float().cpu().numpy().tobytes() for weight in telling))
    about = continued(network.about, request.model)
    about.adapted_from, about.start_digest, about.teachers = request.model, digest.hexdigest(), list(request.teachers)
    if request.hot_words:
        about.hot_words_digest = hashlib.sha256(repr(sorted(request.hot_words)).encode()).hexdigest()
    if isinstance(lm := lm_named(request.lm) if request.lm else None, Path):
        with lm.open("rb") as file:
            about.lm, about.lm_digest = lm.name, hashlib.file_digest(file, "sha256").hexdigest()
    else:
        about.lm_digest = lm
    return about


def add_learning_weights(network: Network, recipe: Recipe) -> None:
    """The same for one seed. Pooled adapters come later, from `add_pooled_adapters`, since they follow the rows."""
    adapt, encoder = recipe.adapt, network.encoder
    encoder.augment = build_augment(recipe)
    if recipe.pools:
        encoder.requires_grad_(False)
        return
    if adapt.weights == "adapters" and not network.about.adapter_rank:
        with seeded(recipe.seed):
            add_adapters(encoder, adapt.adapter_rank)
        network.about.adapter_rank = adapt.adapter_rank
    choose_weights(encoder, network.head, adapt.weights, adapt.top_layers, adapt.front_end)


def add_pooled_adapters(network: Network, recipe: Recipe, transcribed: Sequence[Utterance]) -> None:
    if recipe.pools:
        with seeded(recipe.seed):
            add_pooling(network, recipe, transcribed)


def speed_up_frozen_layers(network: Network, recipe: Recipe, hardware: dict[str, Any]) -> bool:
    """Readies a network that was loaded `as_stored`. Returns whether its frozen layers now compute in 8 bits."""
    encoder, on_cpu = network.encoder, hardware["accelerator"] == "cpu"
    adapters_alone = recipe.adapt.weights == "adapters" and getattr(encoder, "adapters_alone", False)
    may_round = on_cpu and recipe.trainer.precision == "auto" and adapters_alone and is_large(encoder)
    rounds = may_round and has_fast_eight_bit("cpu")
    stays_narrow = rounds or (on_cpu and hardware["precision"] == "bf16-mixed")  # autocast would narrow at every call
    widen(as_module(network), but=narrow_frozen_weights(network) if stays_narrow else set())
    return rounds and to_eight_bit(encoder, training=True)


def narrow_frozen_weights(network: Network) -> set[Tensor]:
    """The large matrices that came in bfloat16 and will not change. In float32 they would take gigabytes more."""
    weights = (layer.weight for layer in getattr(network.encoder, "eight_bit_layers", list)())
    return {weight for weight in weights if weight.dtype == torch.bfloat16 and not weight.requires_grad}


def as_module(network: Network) -> nn.Module:
    """With the names that a checkpoint has."""
    return nn.ModuleDict({"encoder": network.encoder, "head": network.head})


def learning_weights(network: Network) -> dict[str, Tensor]:
    """A shared weight is there under each of its names."""
    weights = as_module(network).named_parameters(remove_duplicate=False)
    return {name: weight.detach() for name, weight in weights if weight.requires_grad}


def limits_of(network: Network, recipe: Recipe) -> Limits:
    return Limits(network.head.vocabulary, recipe.data.max_seconds, network.encoder.output_frames)


@contextmanager
def listening(network: Network, hardware: dict[str, Any]) -> Iterator[Recognizer]:
    """The network as it stands, on this rank's device and in the run's precision."""
    was_training, precision = network.encoder.training, hardware["precision"]
    model = Recognizer(network.encoder, network.head, str(own_device(hardware)))
    narrow = torch.float16 if precision == "16-mixed" else torch.bfloat16
    with torch.autocast(model.device.type, narrow, enabled=precision != "32"):
        yield model
    as_module(network).train(was_training)


def writes_english(model: Recognizer, sample: Sequence[Utterance], documents: Documents | None) -> bool:
    vocabulary, latin = model.head.vocabulary, set(string.ascii_lowercase)
    letters = set(filter(str.isalpha, vocabulary.alphabet))
    # Word pieces may serve many languages. A few more letters are a sign of one that is not English.
    could = letters >= latin if vocabulary.tokenizer else letters == latin
    if documents and not sample:
        return could and english().known_share([documents.sample]) >= _ENGLISH_SHARE
    return could and english().known_share(model.transcripts(sample)) >= _ENGLISH_SHARE
