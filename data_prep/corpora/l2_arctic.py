"""L2-ARCTIC (Zhao et al. 2018, CC BY-NC 4.0): 24 speakers of six first languages read the ARCTIC prompts."""

from collections.abc import Iterator
from pathlib import Path

from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.sources import find_files
from speech_da.typed_files import read_typed

_SPEAKERS = {
    "mandarin": "BWC LXC NCC TXHC",
    "hindi": "ASI RRBI SVBI TNI",
    "arabic": "ABA SKA YBAA ZHAA",
    "korean": "HJK HKK YDCK YKWK",
    "spanish": "EBVS ERMS MBMPS NJS",
    "vietnamese": "HQTV PNV THV TLV",
}
_LABELS = {speaker: (language,) for language, speakers in _SPEAKERS.items() for speaker in speakers.split()}


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    for path in find_files(source, "*.wav"):
        folder = path.parent.parent
        is_story = folder.name.lower() == "suitcase_corpus"  # its files are named after their speakers
        speaker = (path.stem if is_story else folder.name).upper()
        transcript = folder / "transcript" / f"{path.stem}.txt"
        with reading.row(origin := str(path.relative_to(folder.parent))):
            text = read_typed(transcript) if transcript.exists() else None
            unused = "retold stories of about a minute (suitcase_corpus)" if is_story else None
            yield Clip(str(path), origin, text, speaker, _LABELS.get(speaker, ()), unused=unused)


CORPUS = Corpus(
    read,
    homepage="https://psi.engr.tamu.edu/l2-arctic-corpus/",
    accents={"mandarin": "CN", "hindi": "IN"},
    shared_prompts=True,
)
