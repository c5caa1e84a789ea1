"""wav2vec2, HuBERT, WavLM and MMS: convolutions over the waveform, then a transformer."""

from typing import Any, ClassVar

from torch import Tensor, nn

from speech_da.errors import InputError
from speech_da.models.eight_bit import linear_layers
from speech_da.models.pretrained import PretrainedEncoder, padding_mask


class Wav2Vec2(PretrainedEncoder):
    kinds: ClassVar[tuple[str, ...]] = ("wav2vec2", "hubert", "wavlm")

    def __init__(self, backbone: Any, extractor: Any) -> None:
        super().__init__(backbone, extractor)
        config, self.normalise = backbone.config, extractor.do_normalize
        if getattr(config, "add_adapter", False):
            raise InputError("it has convolutions above its transformer (add_adapter). Name a model without them.")
        self.layer_sizes = (config.hidden_size,) * (config.num_hidden_layers + 1)
        self.reconstruction_size = config.conv_dim[-1]
        for width, stride in zip(config.conv_kernel, config.conv_stride, strict=True):
            self.shrink(width, stride)
        # Some HuBERTs put a batch norm before the positional convolution, which turns padding into signal.
        if getattr(config, "conv_pos_batch_norm", False):
            self.padding_is_safe = False
        if getattr(config, "adapter_attn_dim", None):  # MMS, with a billion weights
            self.recipes = ("large",)

    def front_end(self, waveform: Tensor) -> Tensor:
        if self.normalise:
            waveform = (waveform - waveform.mean()) * (waveform.var(correction=0) + 1e-7).rsqrt()
        return self.backbone.feature_extractor(self.padded(waveform)[None])[0].transpose(0, 1)

    def project(self, features: Tensor) -> Tensor:
        projected = self.backbone.feature_projection(features)
        return projected[0] if isinstance(projected, tuple) else projected

    def transform(self, hidden: Tensor, samples: Tensor) -> Tensor:
        mask = padding_mask(hidden, (samples - self.window_samples) // self.hop_samples + 1)
        return self.backbone.encoder(hidden.clone(), attention_mask=mask)[0]  # it zeroes padding in place

    def blocks(self) -> list[Any]:
        return list(self.backbone.encoder.layers)

    def input_layers(self) -> list[nn.Module]:
        return [self.backbone.feature_extractor, self.backbone.feature_projection]

    def front_end_weights(self) -> list[nn.Parameter]:
        return list(self.backbone.feature_extractor.parameters())

    def adapter_sites(self) -> list[nn.Module]:
        """The feed-forward layers; WavLM reads its attention weights without calling their modules."""
        feed_forwards = [block.feed_forward for block in self.blocks()]
        return [linear for block in feed_forwards for linear in (block.intermediate_dense, block.output_dense)]

    def eight_bit_layers(self) -> list[nn.Module]:
        return self.adapter_sites() if self.backbone.config.model_type == "wavlm" else linear_layers(self.blocks())
