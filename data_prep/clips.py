"""What a reader of a corpus or a format is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from speech_da.errors import InputError
from speech_da.manifest import Utterance


@dataclass(slots=True)
class Clip:
    """A row on its way to a manifest. A reader fills in what its source says, and later steps the rest."""

    audio: str
    origin: str  # "file:line", for messages
    text: str | None = None
    speaker: str | None = None
    labels: tuple[str, ...] = ()  # the source's own words for the accent
    split: str | None = None
    offset: float | None = None  # None: the whole file
    duration: float = 0.0  # 0 until it is known: to the end of the file
    channel: int | None = None
    age: float | None = None
    model_labelled: str | None = None
    transcript: str | None = None  # the typed file that holds all of `text`
    accent: str = ""
    file_seconds: float = 0.0
    original: str | None = None  # where its file has copies, the first path among them
    unused: str | None = None  # why it is in no split

    def utterance(self, corpus: str | None = None) -> Utterance:
        return Utterance(
            self.audio,
            self.duration,
            self.offset or 0.0,
            self.text,
            self.speaker,
            self.accent,
            self.model_labelled,
            self.origin,
            self.channel,
            corpus,
            whole_file=self.offset is None,
        )


@dataclass
class Reading:
    """The user's options for a reader, and the problems that it has met."""

    out: Path
    audio_root: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    layout: tuple[str, ...] = ("accent", "speaker")
    allow_commands: bool = False
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def row(self, origin: str) -> Iterator[None]:
        """Note a bad row and go on, so that one run names them all."""
        try:
            yield
        except InputError as error:
            self.problems.append(f"{origin}: {error}")


class Archive(NamedTuple):
    url: str
    checksum: str  # "sha256:..." or "md5:..."


@dataclass(frozen=True)
class Corpus:
    """A public corpus or, without a `homepage`, a format for users' own data."""

    read: Callable[[Path, Reading], Iterator[Clip]]
    options: tuple[str, ...] = ()  # the fields of `Reading` that it heeds
    homepage: str | None = None
    accents: Mapping[str, str] = field(default_factory=dict)  # by label
    many_labels: bool = False  # too many for a folder each
    shared_prompts: bool = False  # another corpus reads the same sentences
    archives: Mapping[str, Archive] = field(default_factory=dict)  # by the name that `--part` takes
    default_parts: tuple[str, ...] = ()
