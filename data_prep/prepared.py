"""A prepared corpus's folder, to which one source is added beside those that are there already."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from speech_da.data_prep.clips import Clip
from speech_da.data_prep.splits import SPLITS
from speech_da.errors import InputError, raise_problems
from speech_da.files import open_text, read_lines, write_atomically
from speech_da.manifest import Utterance, format_row, scan_manifest

log = logging.getLogger(__name__)

RECORD = "corpora.json"  # what was prepared from where, and what was left out
UNUSED = "unused.jsonl"  # beside the accents' folders, so that `*/*.jsonl` does not take it for a split


class PreparedCorpus:
    """Rows are marked with their source's `name`, so that preparing it again replaces them and no others."""

    def __init__(self, folder: Path, kind: str, source: Path) -> None:
        self._folder = folder
        self._records = self._read_records()
        self._source = {"kind": kind, "source": self._stored(str(source), "")}
        known = (name for name, record in self._records.items() if self._source.items() <= record.items())
        fresh = (name for n in count(1) if (name := kind if n == 1 else f"{kind}-{n}") not in self._records)
        self.name = next(known, None) or next(fresh)
        paths = [path for split in SPLITS for path in sorted(folder.glob(f"[!.]*/{split}.jsonl"))]
        if source in (*paths, folder / UNUSED, folder / RECORD) or (kind == "nemo" and source == folder):
            raise InputError(f"{source} would be overwritten. Give another folder as --out.")
        # Each row with its line as it stands, which keeps keys that only other tools know.
        self._rows = {path: self._others_rows(path) for path in (*paths, *folder.glob(UNUSED))}

    @property
    def accents(self) -> list[str]:
        return sorted({path.parent.name for path in self._rows if path.name != UNUSED})

    def manifests(self) -> dict[Path, list[Utterance]]:
        """The rows of each split that has some."""
        return {path: [u for u, _ in rows] for path, rows in sorted(self._rows.items()) if rows and path.name != UNUSED}

    def admit(self, clips: list[Clip]) -> list[Clip]:
        """Drop other sources' rows for the same audio, as when a table was renamed and prepared again.

        A person's transcript gives way only to another: the clips that would replace one are not returned.
        """
        if not any(self._rows.values()):
            return clips
        typed = {_place(u) for rows in self._rows.values() for u, _ in rows if _is_typed(u)}
        given, clips = clips, [c for c in clips if _is_typed(c) or (c.audio, c.offset or 0.0, c.channel) not in typed]
        if kept := len(given) - len(clips):
            log.info("%d clips have a person's transcript in %s already. Their rows stay.", kept, self._folder)
        new = {(clip.audio, clip.offset or 0.0, clip.channel) for clip in clips}
        before = sum(map(len, self._rows.values()))
        for rows in self._rows.values():
            rows[:] = [(u, line) for u, line in rows if _place(u) not in new]
        if dropped := before - sum(map(len, self._rows.values())):
            log.warning(
                "%d clips were in %s already, from another source. Their rows are replaced.", dropped, self._folder
            )
        return clips

    def write(self, clips: Sequence[Clip], details: dict[str, Any]) -> None:
        """Each file is replaced whole. The record goes first, so that a run after an interruption finds its name."""
        self._records[self.name] = {**self._source, **details}
        with write_atomically(self._folder / RECORD) as file:
            file.write(json.dumps({"format_version": 1, "corpora": self._records}, indent=1).encode() + b"\n")
        new = defaultdict(list)
        for clip in clips:
            new[UNUSED if clip.unused else f"{clip.accent}/{clip.split}.jsonl"].append(clip)
        for name, of_file in new.items():
            rows = self._rows.setdefault(self._folder / name, [])
            for clip in sorted(of_file, key=lambda clip: (clip.audio, clip.offset or 0, clip.channel or 0)):
                u = clip.utterance(self.name)
                stored = self._stored(clip.audio, "" if clip.unused else "../")
                rows.append((u, format_row(u if stored == clip.audio else replace(u, audio_filepath=stored))))
        for path, rows in self._rows.items():
            if rows:
                rows.sort(key=lambda row: row[0].corpus or "")  # the same file whichever source came first
                with write_atomically(path) as file:
                    file.writelines(line.encode() for _, line in rows)
            else:
                path.unlink()
                with suppress(OSError):  # it holds other files
                    path.parent.rmdir()
        for name, record in self._records.items():
            if not (self._folder / record["source"]).exists() and any(
                u.corpus == name for rows in self._rows.values() for u, _ in rows
            ):
                log.warning(
                    "The rows of %s stay, but %s is gone. If it has moved, prepare into a new folder.",
                    name,
                    record["source"],
                )

    def _stored(self, path: str, up: str) -> str:
        """Downloads lie inside the folder, and move with it."""
        inside = f"{self._folder}{os.sep}"
        return up + path.removeprefix(inside) if path.startswith(inside) else path

    def _others_rows(self, path: Path) -> list[tuple[Utterance, str]]:
        lines = [line.rstrip("\n") + "\n" for _, line in read_lines(path) if not line.isspace()]
        if not lines:
            return []
        rows, problems = scan_manifest(path, accent=None if path.name == UNUSED else path.parent.name)
        raise_problems(problems)
        return [(u, line) for u, line in zip(rows, lines, strict=True) if u.corpus != self.name]

    def _read_records(self) -> dict[str, dict[str, Any]]:
        path = self._folder / RECORD
        if not path.exists():
            return {}
        with open_text(path) as file:
            try:
                return {
                    name: {**record, "source": str(record["source"])}
                    for name, record in json.load(file)["corpora"].items()
                }
            except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
                raise InputError(f"{path}: not as `prepare` wrote it. Restore it, or give another --out.") from None


def _place(row: Utterance) -> tuple[str, float, int | None]:
    return os.path.normpath(row.audio_filepath), row.offset, row.channel


def _is_typed(row: Utterance | Clip) -> bool:
    return row.text is not None and not row.model_labelled
