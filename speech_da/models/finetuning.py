"""Which of a trained encoder's weights go on learning: all, the top layers, or small adapters."""

from typing import Literal

from torch import Tensor, nn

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


def add_adapters(encoder: SpeechEncoder, rank: int) -> None:
    for site in encoder.adapter_sites():
        assert isinstance(site, nn.Linear | nn.LayerNorm)
        site.adapter = Adapter(site.weight.shape[-1], site.weight.shape[0], rank)
        site.register_forward_hook(_add_adapter_output)


def choose_weights(
    encoder: SpeechEncoder, weights: Literal["all", "top", "adapters"], top_layers: int, front_end: bool
) -> None:
    """Freeze the rest. A pretrained model's convolutional front end learns only with `front_end`."""
    learning: list[nn.Module] = [encoder]
    if weights == "top":
        learning = encoder.blocks()[-top_layers:]
    elif weights == "adapters":
        learning = [module for module in encoder.modules() if isinstance(module, Adapter | nn.LayerNorm)]
    encoder.requires_grad_(False)
    for module in learning:
        module.requires_grad_(True)
    if isinstance(encoder, PretrainedEncoder):
        encoder.backbone.feature_extractor.requires_grad_(front_end)


def _add_adapter_output(site: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    return output + site.get_submodule("adapter")(inputs[0])
