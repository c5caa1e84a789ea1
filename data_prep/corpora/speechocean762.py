"""speechocean762 (Zhang et al. 2021, CC BY 4.0): 250 Mandarin speakers, half of them children, in Kaldi folders."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from speech_da.data_prep.clips import Archive, Clip, Corpus, Reading
from speech_da.data_prep.formats import kaldi
from speech_da.data_prep.sources import find_files

_ARCHIVE = Archive(
    "https://www.openslr.org/resources/101/speechocean762.tar.gz",
    "sha256:876c34b828c2ebcc35ba2ff1ba5947d50e6b0162fc4a4af91db0942422b3bdd5",
)


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    for listing in find_files(source, "wav.scp"):
        for clip in kaldi.read(listing.parent, replace(reading, audio_root=listing.parent.parent)):
            clip.labels = ("mandarin",)
            yield clip


CORPUS = Corpus(
    read,
    homepage="https://www.openslr.org/101/",
    accents={"mandarin": "CN"},
    archives={"all": _ARCHIVE},
    default_parts=("all",),
)
