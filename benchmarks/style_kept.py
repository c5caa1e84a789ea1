"""How much of a model's capitals and punctuation is left after adapting."""

from rapidfuzz.distance import Indel

from speech_da.text.style import _key, _Piece, _pieces
from speech_da.text.terms import terms_of


def style_kept(before: str, after: str) -> tuple[int, int]:
    """Of the capitals and marks that `before` has on the words that both share: how many stayed, and their number."""
    old, new = _pieces(terms_of(before)), _pieces(terms_of(after))
    kept = total = 0
    for run in Indel.editops(*([_key(piece) for piece in side] for side in (old, new))).as_matching_blocks():
        for was, now in zip(old[run.a : run.a + run.size], new[run.b : run.b + run.size], strict=True):
            kept += len(_style(was) & _style(now))
            total += len(_style(was))
    return kept, total


def _style(piece: _Piece) -> set[tuple[str, str]]:
    """A word's capitals count once."""
    capitals = "".join(filter(str.isupper, piece.text))
    after = "." * piece.text.endswith(".") + piece.after.replace(" ", "")
    marks = {("before", mark) for mark in piece.before} | {("after", mark) for mark in after}
    return marks | {("capitals", capitals)} if capitals else marks
