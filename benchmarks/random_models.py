"""A model of each family with random weights, and a corpus of noise, for checks that may use no network."""

import json
import string
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import tokenizers
import torch
import transformers

from speech_da.audio.clips import SAMPLE_RATE
from speech_da.manifest import Utterance, write_manifest


class Family(NamedTuple):
    """transformers' defaults are the published sizes, but for `full`. Without `pieces`, the model writes letters."""

    model_type: str
    extractor: str
    pieces: int = 0
    full: dict[str, Any] = {}  # noqa: RUF012
    tiny: dict[str, Any] = {}  # noqa: RUF012


_SMALL = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 48}
_SMALL_WAV2VEC2 = _SMALL | {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2}
_SMALL_CONFORMER = _SMALL | {"num_key_value_heads": 2, "subsampling_conv_channels": 8}
_LARGE = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
FAMILIES = {
    "granite": Family("granite_speech5_ctc", "GraniteSpeech5", 16384, tiny=_SMALL | {"num_key_value_heads": 2}),
    "parakeet": Family("parakeet_ctc", "Parakeet", 1025, tiny=_SMALL_CONFORMER),
    "wav2vec2": Family("wav2vec2", "Wav2Vec2", tiny=_SMALL_WAV2VEC2),
    "data2vec": Family("data2vec-audio", "Wav2Vec2", tiny=_SMALL_WAV2VEC2),
    "wav2vec2-conformer": Family("wav2vec2-conformer", "Wav2Vec2", full=_LARGE, tiny=_SMALL_WAV2VEC2),
    "w2v-bert": Family("wav2vec2-bert", "SeamlessM4T", tiny=_SMALL),
    "lasr": Family("lasr_ctc", "Lasr", 512, tiny=_SMALL_CONFORMER),
}


def save_random_model(folder: Path, family: Family, tiny: bool, device: torch.device) -> Path:
    """The weights are drawn on `device`, which a GPU does sooner."""
    folder.mkdir(parents=True)
    sizes = family.tiny if tiny else family.full
    if family.pieces:
        tokenizer = _word_pieces(200 if tiny else family.pieces)
        sizes = {"encoder_config": {**sizes, "vocab_size": len(tokenizer)}}
    else:
        letters = ["|", *string.ascii_uppercase, "<unk>", "<pad>"]
        (folder / "vocab.json").write_text(json.dumps({letter: number for number, letter in enumerate(letters)}))
        tokenizer = transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"))
    config = transformers.AutoConfig.for_model(
        family.model_type, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **sizes
    )
    torch.manual_seed(0)
    with device:
        model = transformers.AutoModelForCTC.from_config(config)
        for name, weight in model.named_parameters():
            if name.endswith("bias"):  # or a masked frame stays zero, and each layer norm magnifies its gradient
                torch.nn.init.normal_(weight, std=0.02)
    model.bfloat16().cpu().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    getattr(transformers, f"{family.extractor}FeatureExtractor")().save_pretrained(folder)
    return folder


def write_corpus(folder: Path, clips: int, seconds: float) -> Path:
    """Two accents, with `clips` for training and two for each other split. Each lasts from half of `seconds` to all."""
    random = np.random.default_rng(0)
    for accent, (split, count) in product(("US", "CN"), {"train": clips, "dev": 2, "test": 2}.items()):
        (folder / accent).mkdir(parents=True, exist_ok=True)
        rows = []
        for number, length in enumerate(np.linspace(seconds / 2, seconds, count).round(2).tolist()):
            write_sound(folder / accent / f"{split}{number}.wav", length, random)
            rows.append(Utterance(f"{split}{number}.wav", length, text=" ".join(["ask"] * round(length + 0.5))))
        write_manifest(folder / accent / f"{split}.jsonl", rows)
    return folder


def write_sound(path: Path, seconds: float, random: np.random.Generator) -> Path:
    """Tones of 0.1 s over noise, so that frames differ."""
    samples = round(seconds * SAMPLE_RATE)
    pitches = random.uniform(100, 6000, samples // 1600 + 1).repeat(1600)[:samples]
    tones = 0.2 * np.sin(2 * np.pi * pitches.cumsum() / SAMPLE_RATE)
    soundfile.write(path, tones + random.normal(0, 0.03, samples), SAMPLE_RATE)
    return path


def _word_pieces(count: int) -> Any:
    """A text is cut into letters. The longer pieces only fill the output layer."""
    fillers = map("".join, product(string.ascii_lowercase, repeat=3))
    tokens = ["<unk>", "▁", *string.ascii_lowercase]
    tokens += [*(f"▁{word}" for word in islice(fillers, count - len(tokens) - 1)), "<pad>"]
    pieces = tokenizers.Tokenizer(tokenizers.models.BPE({t: n for n, t in enumerate(tokens)}, [], unk_token="<unk>"))
    pieces.pre_tokenizer, pieces.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    return transformers.ParakeetTokenizer(tokenizer_object=pieces, pad_token="<pad>", unk_token="<unk>")
