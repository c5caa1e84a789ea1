"""LASR, as in MedASR: a conformer with rotary positions."""

from typing import Any

import torch
from torch import Tensor, nn

from speech_da.batch import length_mask
from speech_da.models.mel import MelEncoder, MelPower
from speech_da.models.pretrained import padding_mask
from speech_da.models.row_random import RowRandom
from speech_da.models.spec_augment import SpecAugment


class Lasr(MelEncoder):
    kinds = ("lasr_ctc",)
    output_layer = "ctc_head"

    def __init__(self, backbone: Any, extractor: Any) -> None:
        super().__init__(backbone, extractor)
        config = backbone.config
        window = torch.hann_window(extractor.win_length, periodic=False, dtype=torch.float64)
        self.mel = MelPower(window, extractor.hop_length, extractor.mel_filters)
        self.shrink(extractor.win_length, extractor.hop_length)
        for _ in range(2):
            self.shrink(config.subsampling_conv_kernel_size, config.subsampling_conv_stride)
        self.input_stride = config.subsampling_conv_stride**2
        self.set_sizes(self.mel.bands, config.hidden_size)

    def front_end(self, waveform: Tensor) -> Tensor:
        waveform = self.padded(waveform)
        return self.mel(waveform, (waveform.shape[0] - self.mel.width) // self.mel.hop + 1).clamp(min=1e-5).log()

    def transform(self, hidden: Tensor, samples: Tensor) -> Tensor:
        return self.backbone(hidden, padding_mask(hidden, (samples - self.mel.width) // self.mel.hop + 1))[0]

    def input_layers(self) -> list[nn.Module]:
        return [self.backbone.subsampler]

    def masked(self, hidden: Tensor, lengths: Tensor, augment: SpecAugment, random: RowRandom) -> Tensor:
        """Its features are not centred, so zero would be a loud band."""
        mean = hidden.sum(dim=1, keepdim=True) / lengths[:, None, None]
        return (super().masked(hidden - mean, lengths, augment, random) + mean) * length_mask(lengths, hidden.shape[1])[
            ..., None
        ]
