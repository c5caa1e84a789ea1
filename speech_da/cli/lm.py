from pathlib import Path
from typing import Annotated

import typer

from speech_da import outputs
from speech_da.decoding.arpa import MAX_ORDER
from speech_da.errors import InputError
from speech_da.terminal import stderr


def lm(
    text: Annotated[
        list[Path],
        typer.Argument(
            metavar="TEXT...", help="Text, Word or subtitle files, manifests, or folders. At most 50 MB of text in all."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The ARPA file to write; .gz compresses it.")],
    order: Annotated[int, typer.Option(min=1, max=MAX_ORDER, metavar="N", help="Words in the longest n-gram.")] = 3,
    exclude: Annotated[
        list[Path] | None, typer.Option(metavar="MANIFEST", help="Leave out copies of this test set. May repeat.")
    ] = None,
) -> None:
    """Build an n-gram language model from text, for --lm."""
    from speech_da.decoding.lm_text import Sentences
    from speech_da.decoding.ngram import NgramModel

    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file's name, such as {out / 'model.arpa'}.")
    outputs.require_replaceable("--out", out, outputs.ARPA, [*text, *(exclude or [])])
    sentences = Sentences(text, exclude or [])
    model = NgramModel(sentences, order)
    model.write(out)
    if exclude:
        stderr.print(f"Sentences left out by --exclude: {sentences.excluded:,}.")
    sizes = ", ".join(f"{size:,} {length}-grams" for length, size in enumerate(model.sizes, start=1))
    print(f"{out}: {sizes}, from {model.word_count:,} words in {model.sentence_count:,} sentences.")
