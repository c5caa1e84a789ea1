"""Parakeet CTC: NeMo's FastConformer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.models.eight_bit import replace_product
from speech_da.models.mel import MelEncoder, MelPower, centred, conformer_sites
from speech_da.models.pretrained import padding_mask

_USUAL_FRAMES = 256  # 20 s, which is a window of a recording


class Parakeet(MelEncoder):
    kinds = ("parakeet_ctc",)
    output_layer = "ctc_head"

    def __init__(self, backbone: Any, extractor: Any) -> None:
        super().__init__(backbone, extractor)
        config, hop, self._emphasis = backbone.config, extractor.hop_length, extractor.preemphasis or 0
        self.mel = MelPower(torch.hann_window(extractor.win_length, periodic=False), hop, extractor.mel_filters.T)
        self.input_stride, self.shortest = config.subsampling_factor, 2 * hop  # a variance needs two frames
        self.shrink(hop, hop * self.input_stride)
        self.set_sizes(self.mel.bands, config.hidden_size)
        settings = (extractor.n_fft, extractor.win_length, hop, self._emphasis)
        self.has_nemo_features = settings == (512, 400, 160, 0.97)  # which other runtimes compute for themselves

    def front_end(self, waveform: Tensor) -> Tensor:
        waveform = self.padded(waveform)
        emphasised = F.pad(waveform - self._emphasis * F.pad(waveform, (1, 0))[:-1], (self.mel.width // 2,) * 2)
        features, variance = centred((self.mel(emphasised, waveform.shape[0] // self.mel.hop) + 2**-24).log())
        return features / (variance.sqrt() + 1e-5)

    def transform(self, hidden: Tensor, samples: Tensor) -> Tensor:
        return self.backbone(hidden, padding_mask(hidden, samples // self.mel.hop))[0]

    def input_layers(self) -> list[nn.Module]:
        return [self.backbone.subsampling]

    def adapter_sites(self) -> list[nn.Module]:
        """The lowest blocks have none, which spares them the backward pass."""
        return conformer_sites(self.blocks()[min(2, len(self.blocks()) - 1) :])

    @torch.no_grad()
    def take_shortcuts(self, training: bool) -> None:
        """The positions in a clip of usual length are projected once."""
        if training:
            return
        self.backbone.subsampling.to(memory_format=torch.channels_last)
        positions = self.backbone.encode_positions(torch.zeros(1, _USUAL_FRAMES, 1))
        for layer in (block.self_attn.relative_k_proj for block in self.blocks()):
            replace_product(layer, partial(_projected, layer.forward, layer(positions)))


def _projected(project: Callable[[Tensor], Tensor], known: Tensor, positions: Tensor) -> Tensor:
    """`positions` `[1, 2T - 1, H]` are for distances from T - 1 down to 1 - T, and so the middle of a longer clip's."""
    margin = (known.shape[1] - positions.shape[1]) // 2
    return known[:, margin : margin + positions.shape[1]] if margin >= 0 else project(positions)
