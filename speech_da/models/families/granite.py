"""Granite Speech 5 CTC: a conformer that attends within blocks, and hears its own guess halfway up.

The blocks are run here, because transformers pads each clip to whole attention blocks before it projects them, and
halves the frame rate in a way that cannot be traced.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import length_mask
from speech_da.models.eight_bit import replace_product
from speech_da.models.mel import MelEncoder, MelPower, conformer_sites
from speech_da.models.pretrained import padding_mask

_NEGLIGIBLE = 1e-20  # smaller probabilities lead to denormal numbers, on which processors are slow
_LIKELIEST = 128  # of 16,384 classes


class Granite(MelEncoder):
    kinds = ("granite_speech5_ctc",)
    output_layer = "ctc_head"

    def __init__(self, backbone: Any, extractor: Any) -> None:
        super().__init__(backbone, extractor)
        hop, spectrogram = extractor.hop_length, extractor.mel_filters
        self.mel = MelPower(spectrogram.spectrogram.window, hop, spectrogram.mel_scale.fb)
        self._floor, self._reach = extractor.logmel_floor_db, extractor.delta_win_length // 2
        self._halving = sorted(backbone.config.subsample_layers)
        self.input_stride, self.shortest = 2 ** len(self._halving), extractor.n_fft
        self.shrink(hop, 2 * hop)
        self.shrink(self.input_stride, self.input_stride)
        self.set_sizes(4 * self.mel.bands, backbone.config.hidden_size)
        for block in self.blocks():
            block.conv.pointwise_lin2.register_forward_pre_hook(_contiguous)

    def front_end(self, waveform: Tensor) -> Tensor:
        """Each frame is two of the spectrogram's, with their deltas."""
        waveform, hop, half = self.padded(waveform), self.mel.hop, self.mel.width // 2
        frames = (waveform.shape[0] // hop + 1) // 2 * 2
        length = torch.sym_max(waveform.shape[0], (frames - 1) * hop + 1)
        mirrored = F.pad(F.pad(waveform, (0, 1))[None, :length], (half, half), "reflect")[0]
        levels = self.mel(mirrored, frames).clamp(min=1e-10).log10()
        levels = torch.maximum(levels, levels.max() - self._floor) / 4 + 1
        now, offsets = torch.arange(frames, device=levels.device), range(1, self._reach + 1)
        slopes = [n * (levels[(now + n).clamp(max=frames - 1)] - levels[(now - n).clamp(min=0)]) for n in offsets]
        deltas = torch.stack(slopes).sum(dim=0) / sum(2 * n * n for n in offsets)
        return torch.cat([levels, deltas], dim=1).reshape(-1, 4 * self.mel.bands)

    def transform(self, hidden: Tensor, samples: Tensor) -> Tensor:
        backbone, lengths = self.backbone, (samples // self.mel.hop + 1) // 2
        hidden = backbone.input_linear(hidden)
        for depth, block in enumerate(backbone.layers):
            hidden = hidden + 0.5 * block.feed_forward1(block.norm_feed_forward1(hidden))
            hidden = hidden + self._attend(block.self_attn, block.norm_self_att(hidden), lengths)
            convolved = block.conv(block.norm_conv(hidden), padding_mask(hidden, lengths))
            if depth in self._halving:
                pairs, lengths = hidden.shape[1] // 2, lengths // 2
                hidden, convolved = (hidden[:, ::2][:, :pairs] + hidden[:, 1::2]) / 2, convolved[:, :pairs]
            hidden = hidden + convolved
            hidden = block.norm_out(hidden + 0.5 * block.feed_forward2(block.norm_feed_forward2(hidden)))
            if depth + 1 == len(backbone.layers) // 2:
                guess = backbone.out(hidden).softmax(dim=2)
                hidden = hidden + backbone.out_mid(guess.masked_fill(guess < _NEGLIGIBLE, 0))
        return hidden

    def input_layers(self) -> list[nn.Module]:
        return [self.backbone.input_linear]

    def adapter_sites(self) -> list[nn.Module]:
        """The lowest blocks, which run on the most frames, have none, and so are spared the backward pass."""
        return conformer_sites(self.blocks()[min(2, len(self.blocks()) - 1) :])

    def eight_bit_layers(self) -> list[nn.Module]:
        """Not `out_mid`, whose input is nearly one-hot: a rotation would spread the rounding over every class."""
        return [*super().eight_bit_layers(), self.backbone.out]

    def take_shortcuts(self, training: bool) -> None:
        """`out_mid` reads just the likeliest classes of the guess, which also get nearly all of its gradient."""
        layer = self.backbone.out_mid
        rows, bias = layer.weight.detach().T.contiguous().float(), layer.bias.detach().float().clone()

        def from_likeliest(guess: Tensor) -> Tensor:
            shares, classes = guess.flatten(0, 1).topk(min(_LIKELIEST, len(rows)), sorted=False)
            sums = F.embedding_bag(classes, rows, per_sample_weights=shares.float(), mode="sum")
            return sums.unflatten(0, guess.shape[:2]) + bias

        if not (training and layer.weight.requires_grad):
            replace_product(layer, from_likeliest)
        if not training:
            del layer.weight

    def taps(self) -> list[tuple[nn.Module, int]]:
        return [
            (b.norm_out, 2 ** sum(later > depth for later in self._halving)) for depth, b in enumerate(self.blocks())
        ]

    def tied_output(self) -> nn.Linear:
        return self.backbone.out

    def _attend(self, attention: Any, hidden: Tensor, lengths: Tensor) -> Tensor:
        """`[G, T, H]` to the same. Only what has been projected is padded, and a short clip is one short block."""
        frames, heads, width = hidden.shape[1], attention.config.num_attention_heads, attention.head_dim
        size = attention.context_size if torch.compiler.is_exporting() else min(attention.context_size, frames)
        whole = (frames + size - 1) // size * size
        queries, keys, values = (  # each [G * blocks, heads, size, width]
            F.pad(layer(hidden), (0, 0, 0, size))[:, :whole].reshape(-1, size, heads, width).transpose(1, 2)
            for layer in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        scores = (queries @ keys.transpose(2, 3) + self._position_scores(attention, queries, size)) * attention.scaling
        scores = scores.masked_fill(~length_mask(lengths, whole).reshape(-1, 1, 1, size), torch.finfo(scores.dtype).min)
        mixed = (scores.softmax(dim=3).to(values.dtype) @ values).transpose(1, 2)
        return attention.o_proj(mixed.reshape(hidden.shape[0], -1, heads * width)[:, :frames])

    def _position_scores(self, attention: Any, queries: Tensor, size: int) -> Tensor:
        """`[blocks, heads, size, size]`. Each distance is scored once, and each query's row is then slid into place."""
        distances = self.backbone.attention_dists[:size, :size]
        by_distance = queries @ attention.rel_pos_emb(torch.cat([distances[-1, :-1], distances[0], distances[0, :1]])).T
        slid = by_distance.flatten(2)[:, :, size - 1 : 2 * size * size - 1]
        return slid.reshape(-1, queries.shape[1], size, 2 * size - 1)[..., :size]


def _contiguous(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Given a transposed batch, a frozen linear layer copies its weights once for each clip."""
    return inputs[0].contiguous()
