"""How a model's output becomes words, as a value that a run's folder keeps."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from speech_da.decoding.arpa_model import ArpaModel
from speech_da.decoding.beam_search import BeamSearch, writes_pieces
from speech_da.decoding.documents import DOCUMENTS_MODEL
from speech_da.decoding.english import english
from speech_da.decoding.language import LanguageModel
from speech_da.decoding.mixture import Mixture
from speech_da.decoding.term_list import TERMS, read_terms, write_terms
from speech_da.errors import InputError
from speech_da.files import write_atomically
from speech_da.text import Vocabulary

DECODER = "decoder.json"
FORMAT_VERSION = 1
_MODELS = (DOCUMENTS_MODEL, "lm.arpa", "lm.arpa.gz")
_SETTINGS = {"english": bool, "weight": float, "word_bonus": float, "blank_penalty": float, "reason": str}


@dataclass(frozen=True)
class Decoder:
    """The language model is the `arpa` file, the built-in `english` one, both mixed, or none. The default is greedy.

    `terms` are favoured and written as given. `reason` says how the rest was chosen.
    """

    arpa: Path | None = None
    english: bool = False
    weight: float = 0.0
    word_bonus: float = 0.0
    blank_penalty: float = 0.0
    terms: tuple[str, ...] = ()
    reason: str = ""

    @property
    def is_greedy(self) -> bool:
        return not (self.arpa or self.english or self.terms)

    def search(self, vocabulary: Vocabulary) -> BeamSearch | None:
        """None for greedy decoding. It reads the files, so keep what it returns."""
        if self.is_greedy:
            return None
        model: LanguageModel | None = ArpaModel(self.arpa, vocabulary) if self.arpa else None
        if self.english:
            model = Mixture(model, english()) if model else english()
        beams = 16 if writes_pieces(vocabulary) else 32  # pieces leave fewer paths worth following
        return BeamSearch(vocabulary, model, self.weight, self.word_bonus, beams, self.blank_penalty, terms=self.terms)

    def describe(self) -> str:
        """Names no path and no term, so that it may be published."""
        own = self.arpa and ("the documents'" if self.arpa.name == DOCUMENTS_MODEL else "your own")
        if own:
            model = f"{own} language model" + ", mixed with general English" * self.english
        else:
            model = "the built-in English language model" * self.english
        weights = f" (weight {self.weight:g}, word bonus {self.word_bonus:g}, blank penalty {self.blank_penalty:g})"
        terms = f"{len(self.terms):,} term{'s' * (len(self.terms) != 1)}" * bool(self.terms)
        parts = " and ".join(filter(None, [model and model + weights, terms]))
        return f"a beam search with {parts}" if parts else "greedy decoding"

    def write(self, run_folder: str | os.PathLike[str]) -> None:
        """With a copy of all that it needs, so that the folder can move."""
        folder, name = Path(run_folder), None
        if self.arpa:
            name = self.arpa.name if self.arpa.name in _MODELS else "lm.arpa" + ".gz" * _is_packed(self.arpa)
            if (folder / name).resolve() != self.arpa.resolve():
                with self.arpa.open("rb") as source, write_atomically(folder / name) as copy:
                    shutil.copyfileobj(source, copy)
        if self.terms != read_terms(folder / TERMS):
            write_terms(folder / TERMS, self.terms)
        stored = {"format_version": FORMAT_VERSION, "arpa": name, **{key: getattr(self, key) for key in _SETTINGS}}
        with write_atomically(folder / DECODER) as file:
            file.write(json.dumps(stored, indent=2).encode() + b"\n")

    @classmethod
    def read(cls, run_folder: str | os.PathLike[str]) -> Self | None:
        """With the terms as the user has left them. None for a folder without a decoder."""
        if not (path := Path(run_folder, DECODER)).is_file():
            return None
        try:
            stored = json.loads(path.read_bytes())
            is_newer = stored["format_version"] > FORMAT_VERSION
            if not is_newer:
                settings = {key: kind(stored[key]) for key, kind in _SETTINGS.items()}
                arpa = stored["arpa"] and path.with_name(_MODELS[_MODELS.index(stored["arpa"])])
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{path}: is damaged. Copy it again, or delete it to decode greedily.") from None
        if is_newer:
            raise InputError(f"{path}: is of a newer format than this release reads. Upgrade speech-da.")
        if arpa and not arpa.is_file():
            raise InputError(f"{arpa}: is missing. Copy the run's whole folder, or delete {path} to decode greedily.")
        return cls(arpa, terms=read_terms(path.with_name(TERMS)), **settings)


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
