"""Which of a trained encoder's weights go on learning: all, the top layers, or small adapters."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

from torch import Tensor, nn

from speech_da.batch import Voice
from speech_da.hierarchy import Hierarchy
from speech_da.models.accent_adapters import AccentAdapter, Router
from speech_da.models.deepspeech import DeepSpeech2
from speech_da.models.pretrained import PretrainedEncoder

SpeechEncoder = DeepSpeech2 | PretrainedEncoder


class Adapter(nn.Module):
    """A low-rank map beside a layer (Hu et al. 2021). It starts at zero, so the model starts unchanged."""

    def __init__(self, input_size: int, output_size: int, rank: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(input_size, rank, bias=False), nn.Linear(rank, output_size, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.up(self.down(inputs))

    def matrices(self, voice: Voice) -> tuple[Tensor, Tensor]:
        """`[input_size, rank]` and `[rank, output_size]`, the same for every voice."""
        return self.down.weight.T, self.up.weight.T


def add_adapters(encoder: SpeechEncoder, rank: int) -> None:
    for site in encoder.adapter_sites():
        assert isinstance(site, nn.Linear | nn.LayerNorm)
        site.adapter = Adapter(site.weight.shape[-1], site.weight.shape[0], rank)
        site.register_forward_hook(partial(_add_output_of, "adapter"))


def add_accent_adapters(
    encoder: SpeechEncoder,
    hierarchy: Mapping[str, Any],
    speakers: bool,
    rank: int,
    variances: Sequence[float],
    prior: Literal["gaussian", "laplace"],
) -> None:
    """Its arguments are the plain types that a checkpoint stores."""
    router = encoder.router = Router(Hierarchy(**hierarchy), speakers)
    for site in encoder.adapter_sites():
        assert isinstance(site, nn.Linear | nn.LayerNorm)
        site.accent_adapter = AccentAdapter(site.weight.shape[-1], site.weight.shape[0], rank, router, variances, prior)
        site.register_forward_hook(partial(_add_output_of, "accent_adapter"))


def adapter_matrices(site: nn.Module, voice: Voice) -> list[tuple[Tensor, Tensor]]:
    """For `voice`, each of a site's adapters adds `inputs @ down @ up` to its output."""
    adapters = [child for child in site.children() if isinstance(child, Adapter | AccentAdapter)]
    return [(down.detach(), up.detach()) for down, up in (adapter.matrices(voice) for adapter in adapters)]


def merged_weights(encoder: PretrainedEncoder, voice: Voice) -> dict[str, Tensor]:
    """The weights of a backbone that has no adapters, and does what this one does for `voice`."""
    weights = encoder.backbone.state_dict()
    for name, site in encoder.backbone.named_modules():
        for down, up in adapter_matrices(site, voice):
            weights[f"{name}.weight"] = weights[f"{name}.weight"] + (down @ up).T
    ours = tuple(
        f"{name}." for name, part in encoder.backbone.named_modules() if isinstance(part, Adapter | AccentAdapter)
    )
    return {name: weight for name, weight in weights.items() if not name.startswith(ours)}


def choose_weights(
    encoder: SpeechEncoder,
    head: nn.Module,
    weights: Literal["all", "top", "adapters"],
    top_layers: int,
    front_end: bool,
) -> None:
    """Freeze the rest. A pretrained model's convolutional front end learns only with `front_end`."""
    learning: list[nn.Module] = [encoder, head]
    if weights == "top":
        learning = [*encoder.blocks()[-top_layers:], head]
    elif weights == "adapters":
        learning = [module for module in encoder.modules() if isinstance(module, Adapter)]
        if not (isinstance(encoder, PretrainedEncoder) and encoder.adapters_alone):
            learning += [head, *(module for module in encoder.modules() if isinstance(module, nn.LayerNorm))]
    nn.ModuleList([encoder, head]).requires_grad_(False)
    nn.ModuleList(learning).requires_grad_(True)
    if isinstance(encoder, PretrainedEncoder):
        nn.ParameterList(encoder.front_end_weights()).requires_grad_(front_end)
        nn.ParameterList(encoder.unused_weights()).requires_grad_(False)


def _add_output_of(adapter: str, site: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    """An adapter that has been merged is gone."""
    return output + getattr(site, adapter)(inputs[0]) if hasattr(site, adapter) else output
