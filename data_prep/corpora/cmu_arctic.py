"""CMU ARCTIC (Kominek and Black 2003, free for any use): a folder for each speaker, all reading the same prompts."""

import re
from collections.abc import Iterator
from pathlib import Path

from speech_da.data_prep.clips import Archive, Clip, Corpus, Reading
from speech_da.data_prep.sources import find_files
from speech_da.files import read_lines

_SPEAKERS = {"us": "bdl clb rms slt", "indian": "aup axb gka ksp slp", "canadian": "jmk", "scottish": "awb"}
_LABELS = {speaker: (accent,) for accent, speakers in _SPEAKERS.items() for speaker in speakers.split()}
_PROMPT = re.compile(r'\(\s*(\S+)\s+"(.*)"\s*\)')
_SHA256 = {  # as torchaudio records them
    "aup": "2c55bc3050caa996758869126ad10cf42e1441212111db034b3a45189c18b6fc",
    "awb": "d74a950c9739a65f7bfc4dfa6187f2730fa03de5b8eb3f2da97a51b74df64d3c",
    "axb": "dd65c3d2907d1ee52f86e44f578319159e60f4bf722a9142be01161d84e330ff",
    "bdl": "26b91aaf48b2799b2956792b4632c2f926cd0542f402b5452d5adecb60942904",
    "clb": "3f16dc3f3b97955ea22623efb33b444341013fc660677b2e170efdcc959fa7c6",
    "gka": "dc82e7967cbd5eddbed33074b0699128dbd4482b41711916d58103707e38c67f",
    "jmk": "3a37c0e1dfc91e734fdbc88b562d9e2ebca621772402cdc693bbc9b09b211d73",
    "ksp": "8029cafce8296f9bed3022c44ef1e7953332b6bf6943c14b929f468122532717",
    "rms": "c6dc11235629c58441c071a7ba8a2d067903dfefbaabc4056d87da35b72ecda4",
    "slp": "54345ed55e45c23d419e9a823eef427f1cc93c83a710735ec667d068c916abf1",
    "slt": "7c173297916acf3cc7fcab2713be4c60b27312316765a90934651d367226b4ea",
}


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    for prompts in find_files(source, "txt.done.data"):
        folder = prompts.parent.parent
        speaker = folder.name.removeprefix("cmu_us_").removesuffix("_arctic")
        labels = _LABELS.get(speaker, ())
        audio = {path.stem: path for path in sorted(folder.glob("wav/[!.]*.wav"))}
        for number, line in read_lines(prompts):
            origin = f"{prompts}:{number}"
            if match := _PROMPT.fullmatch(line.strip()):
                path = audio.pop(match[1], folder / "wav" / f"{match[1]}.wav")
                yield Clip(str(path), origin, match[2].replace('\\"', '"').strip(), speaker, labels)
            elif line.strip():
                reading.problems.append(f'{origin}: not a prompt. Write: ( arctic_a0001 "Text." )')
        for path in audio.values():  # a row without text would stop this accent from being a source
            yield Clip(str(path), str(prompts), None, speaker, labels, unused="recordings without a prompt")


CORPUS = Corpus(
    read,
    homepage="http://festvox.org/cmu_arctic/",
    accents={"us": "US", "indian": "IN"},
    shared_prompts=True,
    archives={
        speaker: Archive(f"http://festvox.org/cmu_arctic/packed/cmu_us_{speaker}_arctic.tar.bz2", f"sha256:{digest}")
        for speaker, digest in _SHA256.items()
    },
    default_parts=(*_SPEAKERS["us"].split(), *_SPEAKERS["indian"].split()),
)
