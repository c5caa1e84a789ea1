"""LibriSpeech and Mini LibriSpeech (Panayotov et al. 2015, CC BY 4.0): audiobooks, mostly in US accents."""

from collections.abc import Iterator
from pathlib import Path

from speech_da.data_prep.clips import Archive, Clip, Corpus, Reading
from speech_da.data_prep.formats.kaldi import read_entries
from speech_da.data_prep.sources import find_files
from speech_da.manifest import split_named

_CHECKSUMS = {  # by OpenSLR's number for the corpus
    12: {  # as torchaudio records them
        "train-clean-100": "sha256:d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
        "train-clean-360": "sha256:146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf",
        "train-other-500": "sha256:ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2",
        "dev-clean": "sha256:76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
        "dev-other": "sha256:12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
        "test-clean": "sha256:39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
        "test-other": "sha256:d09c181bba5cf717b3dee7d4d592af11a3ee3a09e08ae025c5506f6ebe961c29",
    },
    31: {
        "train-clean-5": "md5:5df7d4e78065366204ca6845bb08f490",
        "dev-clean-2": "md5:6d7ab67ac6a1d2c993d050e16d61080d",
    },
}


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    """Reads `<subset>/<speaker>/<chapter>/<speaker>-<chapter>.trans.txt`."""
    seen = set()  # Mini LibriSpeech repeats clips of the full corpus
    for listing in find_files(source, "*.trans.txt"):
        split = split_named(listing.parent.parent.parent.name)
        for name, (text, origin) in read_entries(listing, reading).items():
            if name not in seen:
                seen.add(name)
                flac, wav = (listing.parent / f"{name}{suffix}" for suffix in (".flac", ".wav"))
                audio = wav if not flac.exists() and wav.exists() else flac
                yield Clip(str(audio), origin, text, name.partition("-")[0], ("us",), split)


CORPUS = Corpus(
    read,
    homepage="https://www.openslr.org/12/",
    accents={"us": "US"},
    archives={
        part: Archive(f"https://www.openslr.org/resources/{number}/{part}.tar.gz", checksum)
        for number, parts in _CHECKSUMS.items()
        for part, checksum in parts.items()
    },
    default_parts=("train-clean-5", "dev-clean-2", "test-clean"),
)
