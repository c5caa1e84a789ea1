"""W2V-BERT: Kaldi's filter banks in pairs, a conformer, and often strided layers above it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import length_mask
from speech_da.errors import InputError
from speech_da.models.families.wav2vec2_conformer import sites_in
from speech_da.models.mel import MelEncoder, MelPower, centred

_WIDTH, _HOP, _EMPHASIS = 400, 160, 0.97


class W2VBert(MelEncoder):
    kinds = ("wav2vec2-bert",)
    keeps_no_state = False  # it may store the last clip's positions

    def __init__(self, backbone: Any, extractor: Any) -> None:
        super().__init__(backbone, extractor)
        config, self._pair = backbone.config, extractor.stride
        # Each frame loses its mean, is pre-emphasised and is windowed, as 16-bit samples.
        identity = torch.eye(_WIDTH, dtype=torch.float64)
        emphasis = identity - _EMPHASIS * identity[:, [0, *range(_WIDTH - 1)]]
        window = 2**15 * (identity - 1 / _WIDTH) @ emphasis * torch.from_numpy(extractor.window)
        self.mel = MelPower(window, _HOP, extractor.mel_filters)
        self.shrink(_WIDTH, _HOP)
        self.shrink(self._pair, self._pair)
        for _ in range(config.num_adapter_layers if config.add_adapter else 0):
            self.shrink(config.adapter_kernel_size - config.adapter_stride // 2 * 2, config.adapter_stride)
            self.input_stride *= config.adapter_stride
            self.padding_is_safe = False
        self.set_sizes(self._pair * self.mel.bands, config.hidden_size)
        if config.add_adapter and config.output_hidden_size != config.hidden_size:
            raise InputError("its output_hidden_size differs from its hidden_size. Name a model where they agree.")

    def front_end(self, waveform: Tensor) -> Tensor:
        """A last frame without a partner is kept and masked, as transformers does: the strided layers read it."""
        waveform = self.padded(waveform)
        frames = (waveform.shape[0] - _WIDTH) // _HOP + 1
        features, variance = centred(self.mel(waveform, frames).clamp(min=torch.finfo(torch.float32).eps).log())
        features = F.pad(features / (variance + 1e-7).sqrt(), (0, 0, 0, self._pair))
        return features[: (frames + self._pair - 1) // self._pair * self._pair].reshape(-1, self._pair * self.mel.bands)

    def transform(self, hidden: Tensor, samples: Tensor) -> Tensor:
        pairs = ((samples - _WIDTH) // _HOP + 1) // self._pair
        top = self.backbone(hidden, attention_mask=length_mask(pairs, hidden.shape[1]).long())[0]
        frames: Any = ((samples.max() - self.window_samples) // self.hop_samples + 1).item()
        return top.index_select(1, torch.arange(frames, device=top.device))

    def blocks(self) -> list[Any]:
        return list(self.backbone.encoder.layers)

    def taps(self) -> list[tuple[nn.Module, int]]:
        return [(block, self.input_stride) for block in self.blocks()]

    def input_layers(self) -> list[nn.Module]:
        return [self.backbone.feature_projection]

    def adapter_sites(self) -> list[nn.Module]:
        return sites_in(self.blocks())
