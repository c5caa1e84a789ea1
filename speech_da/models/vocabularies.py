"""From a transformers tokenizer to a `Vocabulary`, and back to its files."""

import json
import re
from collections.abc import Mapping
from typing import Any

from speech_da.text import Vocabulary

_VISIBLE_BYTES = [*range(33, 127), *range(161, 173), *range(174, 256)]
# Byte-level BPE writes a visible byte as its Latin-1 character, and the others as characters from 256 up.
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE_BYTES}
_BYTE_OF |= {chr(256 + n): byte for n, byte in enumerate(sorted(set(range(256)) - set(_VISIBLE_BYTES)))}


def vocabulary_of(tokenizer: Any, size: int, blank: int) -> Vocabulary:
    """`size` is the model's number of outputs."""
    tokens = tokenizer.convert_ids_to_tokens(list(range(size)))
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        return word_pieces(backend.to_str(), tokens, blank)
    if getattr(tokenizer, "target_lang", None):  # its special tokens keep the ids of the language that it was saved in
        own = {label: token for token, label in tokenizer.encoder.items()}
        tokens, blank = list(map(own.get, range(size))), tokenizer.encoder[tokenizer.pad_token]
    phonemes = bool(getattr(tokenizer, "phone_delimiter_token", None))
    spelled = {tokenizer.pad_token: "", tokenizer.word_delimiter_token: " "}
    lower = str.lower if getattr(tokenizer, "do_lower_case", False) else str
    symbols = [spelled.get(token, " " * phonemes + lower(token or "<unk>").replace("\u2581", " ")) for token in tokens]
    symbols[blank] = ""
    closes = " " in symbols and not any(symbol.startswith(" ") for symbol in symbols if symbol != " ")
    return Vocabulary(tuple(symbols), blank, may_close_with_space=closes)


def word_pieces(description: str, tokens: list[str | None], blank: int) -> Vocabulary:
    """`description` is a tokenizer's JSON. Special tokens, such as `<|nospeech|>`, spell nothing."""
    settings = json.loads(description)
    silent = {token["id"] for token in settings["added_tokens"] if token["special"]} | {blank}
    byte_level = "ByteLevel" in json.dumps(settings["decoder"])
    inside_word = settings["model"].get("continuing_subword_prefix")

    def spelled(token: str) -> str:
        if byte_level and set(token) <= _BYTE_OF.keys():
            text = bytes(map(_BYTE_OF.__getitem__, token)).decode(errors="surrogateescape")
            return re.sub("[\udc80-\udcff]", lambda byte: f"<0x{ord(byte[0]) - 0xDC00:02X}>", text)
        if inside_word:
            return token.removeprefix(inside_word) if token.startswith(inside_word) else f" {token}"
        return token.replace("\u2581", " ")

    symbols = ("" if label in silent or token is None else spelled(token) for label, token in enumerate(tokens))
    return Vocabulary(tuple(symbols), blank, tokenizer=description)


def tokenizer_files(vocabulary: Vocabulary, settings: Mapping[str, Any]) -> dict[str, str]:
    """Their texts, by name. `settings` has the class and special tokens of a tokenizer of word pieces."""
    if vocabulary.tokenizer:
        return {"tokenizer.json": vocabulary.tokenizer, "tokenizer_config.json": json.dumps(settings)}
    phonemes = all(symbol.startswith(" ") for symbol in vocabulary.symbols if symbol)
    tokens = ["|" if symbol == " " else symbol.strip() if phonemes else symbol for symbol in vocabulary.symbols]

    def present(*names: str) -> str | None:
        return next((name for name in names if name in tokens), None)

    tokens[vocabulary.blank] = blank = "<blank>" if present("<pad>") else "<pad>"
    ids: dict[str, int] = {}
    for label, token in enumerate(tokens):
        ids[f"<unused{label}>" if token in ids or not token else token] = (
            label  # outputs without a token all read <unk>
        )
    config = {
        "tokenizer_class": "Wav2Vec2PhonemeCTCTokenizer" if phonemes else "Wav2Vec2CTCTokenizer",
        "bos_token": present("<s>"),
        "eos_token": present("</s>"),
        "unk_token": present("[UNK]", "[unk]") or "<unk>",
        "pad_token": blank,
        "word_delimiter_token": present("|") if phonemes else "|",
        "clean_up_tokenization_spaces": False,
        **({"do_phonemize": False} if phonemes else {}),
    }
    return {"vocab.json": json.dumps(ids), "tokenizer_config.json": json.dumps(config)}
