"""What `--lm` may name: an ARPA file, the built-in model, or none."""

import os
from pathlib import Path

from speech_da.decoding.arpa import ArpaReader

ENGLISH, NONE = "english", "none"
NEEDS_A_MODEL = "--lm-weight, --word-bonus and --tune apply to a language model. Add --lm english or --lm FILE."


def lm_named(name: str | os.PathLike[str]) -> str | Path:
    """`ENGLISH`, `NONE`, or a file whose header is sound. A file called "english" is "./english"."""
    if isinstance(name, str) and name.lower() in (ENGLISH, NONE):
        return name.lower()
    ArpaReader(Path(name))
    return Path(name)
