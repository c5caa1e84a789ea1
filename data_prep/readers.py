"""Every corpus and format that `prepare` reads, and where its files come from."""

from collections.abc import Sequence
from pathlib import Path

from speech_da.data_prep.clips import Archive, Corpus
from speech_da.data_prep.corpora import (
    cmu_arctic,
    common_voice,
    l2_arctic,
    librispeech,
    speech_accent_archive,
    speechocean762,
)
from speech_da.data_prep.formats import ba_dls, folder, kaldi, lhotse, nemo, table
from speech_da.errors import InputError, nearest

CORPORA: dict[str, Corpus] = {
    "common-voice": common_voice.CORPUS,
    "l2-arctic": l2_arctic.CORPUS,
    "cmu-arctic": cmu_arctic.CORPUS,
    "speechocean762": speechocean762.CORPUS,
    "librispeech": librispeech.CORPUS,
    "speech-accent-archive": speech_accent_archive.CORPUS,
    "folder": folder.CORPUS,
    "table": table.CORPUS,
    "kaldi": kaldi.CORPUS,
    "lhotse": lhotse.CORPUS,
    "nemo": nemo.CORPUS,
    "ba-dls": ba_dls.CORPUS,
}
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def corpus_kind(name: str) -> str:
    """The key in `CORPORA`, however it was typed."""
    if (kind := name.lower().replace("_", "-")) not in CORPORA:
        raise InputError(
            f"{name} is not a corpus or a format. Did you mean {nearest(name, CORPORA)}? "
            f"The choices: {', '.join(CORPORA)}."
        )
    return kind


def archives_to_fetch(kind: str, parts: Sequence[str]) -> dict[str, Archive]:
    corpus = CORPORA[kind]
    if not corpus.archives:
        raise InputError(f"{kind} cannot be downloaded by this command. {_where(kind)}")
    if unknown := [part for part in parts if part.lower() not in corpus.archives]:
        raise InputError(f"{kind} has no part {unknown[0]!r}. Choose from: {', '.join(corpus.archives)}.")
    return {part.lower(): corpus.archives[part.lower()] for part in parts or corpus.default_parts}


def locate_source(kind: str, source: Path | None, out: Path, download: bool) -> Path:
    """Without a `source`, a corpus lies where `--download` puts it."""
    if source is None:
        source = out / "downloads" / kind
        if not download and not source.exists():
            raise InputError(f"{kind} needs a SOURCE. {_where(kind)}")
    if source.name.lower().endswith(_ARCHIVE_SUFFIXES):
        raise InputError(f"{source}: is an archive. Unpack it, and give its folder as SOURCE.")
    if not download and not source.exists():
        raise InputError(f"{source}: no such file or folder. Check the path.")
    # A file keeps its own name: in a Hugging Face cache it is a link to a name without a suffix.
    return source.resolve() if source.is_dir() else source.parent.resolve() / source.name


def _where(kind: str) -> str:
    corpus = CORPORA[kind]
    if not corpus.homepage:
        return f"Give the path of your data: speech-da prepare {kind} SOURCE --out DIR."
    by_hand = f"from {corpus.homepage}, unpack it, and give its folder as SOURCE."
    return f"Pass --download, or get it {by_hand}" if corpus.archives else f"Accept its terms and get it {by_hand}"
