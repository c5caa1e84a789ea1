"""The file of named voices. A voice print identifies a person, so it is written nowhere else."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Final, Literal

from filelock import FileLock
from pydantic import BaseModel, Field, FiniteFloat, PositiveFloat, ValidationError

from speech_da.errors import InputError
from speech_da.files import write_atomically
from speech_da.manifest import speaker_key

ENCODER: Final = "resemblyzer-0.1.4"
SIZE = 256  # of its prints
_PRINTS_KEPT = 20  # of a person, the latest: a voice sounds different in each room and on each line


class Voice(BaseModel):
    """A person as heard in one recording."""

    print: Annotated[list[FiniteFloat], Field(min_length=SIZE, max_length=SIZE)]
    seconds: PositiveFloat


class _File(BaseModel):
    format_version: Literal[1]
    encoder: Literal["resemblyzer-0.1.4"]
    voices: dict[str, list[Voice]]


def read_voices(path: str | os.PathLike[str], may_be_new: bool = False) -> dict[str, list[Voice]]:
    try:
        content = Path(path).read_bytes()
        return _File.model_validate_json(content).voices if content else {}
    except FileNotFoundError:
        if may_be_new:
            return {}
        raise InputError(f"--voices {path}: no such file. Check the path, or make it with --names.") from None
    except OSError as error:
        raise InputError(f"--voices {path}: cannot be read ({error.strerror}). Name a file.") from None
    except ValidationError:
        raise InputError(f"--voices {path}: is no file of voices that this release reads. Give another name.") from None


def add_voices(path: str | os.PathLike[str], named: Mapping[str, Voice]) -> None:
    """A print that was there already moves to its new name, so that a wrong name can be put right."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        new = list(named.values())
        voices = {name: [v for v in own if v not in new] for name, own in read_voices(path, may_be_new=True).items()}
        spellings = {speaker_key(name): name for name in voices}
        for name, voice in named.items():
            name = spellings.get(speaker_key(name), name)
            voices[name] = [*voices.get(name, ()), voice][-_PRINTS_KEPT:]
        kept = _File(format_version=1, encoder=ENCODER, voices={n: own for n, own in voices.items() if own})
        with write_atomically(path) as file:
            os.chmod(file.name, 0o600)  # noqa: PTH101
            file.write(kept.model_dump_json().encode())
