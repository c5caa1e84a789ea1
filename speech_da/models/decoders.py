"""Which decoder goes with a model's name."""

import os

from speech_da import checkpoint
from speech_da.decoding.decoder import Decoder


def decoder_of(model: str | os.PathLike[str]) -> Decoder | None:
    """That of a run's folder, or of a checkpoint in one. Other models have none."""
    if checkpoint.onnx_folder(model) or checkpoint.is_huggingface(model):
        return None
    path = checkpoint.find_checkpoint(model)
    return Decoder.read(path.parent) if path.name in (checkpoint.BEST, checkpoint.LAST) else None
