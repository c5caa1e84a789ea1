"""Whisper's users send a `prompt` that lists names, or one of prose, such as the transcript so far."""

import re

_PHRASE_WORDS = 4
_SENTENCE_MARKS = tuple(".!?…\u3002\uff01\uff1f")
_CLOSERS = "\"')]\u2019\u201d\u00bb "
# After a label or a sentence, but not after an initial or a title.
_BREAK = re.compile(r"(?<=[:!?…\u3002\uff01\uff1f])|(?<=[\w.]{2}\.)(?<!\.\w\.|Dr\.|M[rs]\.|St\.)(?<!Mrs\.)\s")


def listed_in(prompt: str) -> list[str]:
    """The entries of the prompt's lists. Prose has none, since its capitals and short clauses name nothing."""
    pieces = [piece.strip() for piece in _BREAK.split(prompt) if piece.strip()]
    entries = []
    for before, piece in zip(["", *pieces], pieces, strict=False):
        is_labelled = before.endswith(":") and prompt.count(":") == 1  # several are speakers' or times'
        if not piece.endswith(":"):
            entries += _entries(piece, is_labelled, stands_alone=is_labelled or len(pieces) == 1)
    return entries


def _entries(piece: str, is_labelled: bool, stands_alone: bool) -> list[str]:
    parts = [part.strip() for part in re.split(r"[,;\n]", piece) if part.strip()]
    short = [part.rstrip(".") for part in parts if len(part.split()) <= _PHRASE_WORDS]
    is_closed, all_short = piece.rstrip(_CLOSERS).endswith(_SENTENCE_MARKS), len(short) == len(parts)
    if stands_alone and all_short and not is_closed:
        return short
    if is_closed and not (stands_alone and piece.endswith(".")):
        return []
    # It could be a sentence, whose first clause alone would have a capital.
    are_alike = not any(part.split()[0].islower() for part in parts) or (all_short and piece[0].islower())
    return short if are_alike and (is_labelled or len(short) > 1) else []
