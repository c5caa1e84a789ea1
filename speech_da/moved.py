"""Keeps every released import path working. An earlier name gives the very module that has the job now."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_REGROUPED = {  # from one package to another, under the same names
    ("", "audio."): "channels pauses telephone",
    ("data.", "audio."): "voice_activity",
    ("", "text."): "scoring transcript",
    ("adaptation.", "text."): "spelling",
    ("", "decoding."): "arpa lm_text ngram",
    ("inference.", "decoding."): "beam_search english lm_search",
    ("", "config."): "yaml_text",
    ("", "data_prep.examples."): "sentences",
    ("heads.", "linear."): "crf trees",
    (
        "data_prep.",
        "data_prep.corpora.",
    ): "cmu_arctic common_voice espeak l2_arctic librispeech speech_accent_archive speechocean762 synthetic",
    ("data_prep.", "data_prep.formats."): "ba_dls commands folder kaldi lhotse nemo table",
    ("data_prep.", "data_prep.examples."): "conll digits images texts",
}
MOVED = {
    **{old + name: new + name for (old, new), names in _REGROUPED.items() for name in names.split()},
    "audio_file": "audio.files",
    "data_prep.example_sets": "data_prep.examples.sets",
    "examples": "data_prep.examples.rows",
    "inference.decoding": "decoding.words",
    "inference.spelled_model": "decoding.arpa_model",
    "objectives.base": "objective",
    "training.example_corpus": "training.example_task",
    "training.keeper": "training.checkpoints",
}


class EarlierNames(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return ModuleSpec(name, self) if package == "speech_da" and rest in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(f"speech_da.{MOVED[module.__name__.partition('.')[2]]}")


def names_in(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a package that was once the single file now called `module`."""
    return lambda name: getattr(import_module(f"speech_da.{module}"), name)
