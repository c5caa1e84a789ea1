"""Parakeet CTC: NeMo's FastConformer."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.models.mel import MelEncoder, MelPower, centred, conformer_sites
from speech_da.models.pretrained import padding_mask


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
