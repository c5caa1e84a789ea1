"""wav2vec2's front end under conformer blocks."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from speech_da.models.families.wav2vec2 import Wav2Vec2


class Wav2Vec2Conformer(Wav2Vec2):
    kinds = ("wav2vec2-conformer",)
    recipes = ("large",)
    padding_is_safe = False  # its convolutions take no mask
    keeps_no_state = False  # it stores the last clip's positions

    def unused_weights(self) -> list[nn.Parameter]:
        return list(self.backbone.encoder.pos_conv_embed.parameters())

    def adapter_sites(self) -> list[nn.Module]:
        return sites_in(self.blocks())


def sites_in(blocks: Sequence[Any]) -> list[nn.Module]:
    """Both feed-forward modules, and attention's value and output."""
    halves = [half for block in blocks for half in (block.ffn1, block.ffn2)]
    sites = [site for half in halves for site in (half.intermediate_dense, half.output_dense)]
    return sites + [site for block in blocks for site in (block.self_attn.linear_v, block.self_attn.linear_out)]
