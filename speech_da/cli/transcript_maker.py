"""A digest of all that decides a transcript besides its audio: the weights, and how they are decoded."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from speech_da.cli.decoding import Decoding
from speech_da.decoding.lm_names import NONE


def maker_digest(model: str, decoding: Decoding) -> str:
    """Files count by their content, so a model may move, and be trained further under its name."""
    options = {**vars(decoding), "phrases": decoding.phrases, "hot_words": None, "hot_word_file": None, "device": None}
    described = {key: _content(value) if isinstance(value, Path) else value for key, value in options.items()}
    described["decoder"] = None if decoding.lm == NONE else _decoder(model)
    chosen = {key: value for key, value in described.items() if value is not None}
    return hashlib.sha256(json.dumps([_weights(model), chosen], sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content(path: Path) -> str:
    return file_digest(path) if path.is_file() else str(path)


def _decoder(model: str) -> dict[str, object] | None:
    from speech_da.models.decoders import decoder_of

    if not (decoder := decoder_of(model)):
        return None
    return {**vars(decoder), "arpa": decoder.arpa and file_digest(decoder.arpa), "reason": None}


def _weights(model: str) -> list[str | None]:
    from speech_da import checkpoint

    if not (exported := checkpoint.onnx_folder(model)) and not checkpoint.is_huggingface(model):
        return [file_digest(checkpoint.find_checkpoint(model))]
    place, revision, language = checkpoint.split_name(model)
    if (folder := exported or Path(place)).is_dir():
        return [language, *(file_digest(path) for path in sorted(folder.glob("[!.]*")) if path.is_file())]

    import huggingface_hub

    with suppress(Exception):  # the hub and its HTTP library share no error class, and loading will name the fault
        commit = Path(huggingface_hub.hf_hub_download(place, "config.json", revision=revision)).parent.name
        return [language, commit]
    return [model]
