"""A program written against a release keeps working."""

from importlib import import_module
from pathlib import Path

from surface import surface

STORED = Path(__file__).parent / "stored"


def test_every_released_name_argument_option_and_key_remains():
    released, now = set((STORED / "surface.txt").read_text().splitlines()), set(surface())
    assert sorted(item for item in released - now if " requires " not in item) == []
    owners = {item.split(" takes ")[0].split(" --")[0] for item in released}
    assert (
        sorted(item for item in now - released if " requires " in item and item.split(" requires ")[0] in owners) == []
    )


def test_every_released_module_imports_and_is_no_copy():
    for name in (STORED / "modules.txt").read_text().split():
        assert import_module(name) is import_module(import_module(name).__name__)
    from speech_da.audio import read_clip
    from speech_da.data_prep.corpora import CORPORA
    from speech_da.data_prep.kaldi import read

    assert (read_clip.__module__, read.__module__) == ("speech_da.audio.clips", "speech_da.data_prep.formats.kaldi")
    assert "kaldi" in CORPORA
