"""The speech that a model, or any model that it descends from, was trained on here. None of it can judge that model."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from speech_da import checkpoint
from speech_da.audio.identity import Speech
from speech_da.errors import InputError
from speech_da.manifest import Utterance, read_manifest

log = logging.getLogger(__name__)

LEARNED = "learned.json"  # in an export's folder


def learned_by(model: str | os.PathLike[str], seen: tuple[Path, ...] = ()) -> Speech:
    """It is empty for a published model, whose training audio we cannot know."""
    folder = checkpoint.onnx_folder(model) or Path(checkpoint.split_name(model).place)
    if checkpoint.onnx_folder(model) or checkpoint.is_huggingface(model):
        try:
            return Speech.from_json((folder / LEARNED).read_bytes()) if (folder / LEARNED).exists() else Speech()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{folder / LEARNED}: is damaged. Export the model again, or delete that file.") from None
    stored = checkpoint.read_checkpoint(path := checkpoint.find_checkpoint(model).resolve())
    if (about := checkpoint.about_in(stored)).learned:
        return Speech.from_json(about.learned)
    # A checkpoint without the record leaves it to the manifests beside it, and to the run that it started from.
    learned = Speech(_listed_beside(path) if about.adapted_from and stored["global_step"] else ())
    if about.adapted_from and path not in seen:
        with suppress(InputError):
            learned |= learned_by(about.adapted_from, (*seen, path))
    return learned


def _listed_beside(path: Path) -> list[Utterance]:
    lessons, segments = (path.with_name(name) for name in ("trained-on.jsonl", "segments.jsonl"))
    rows = read_manifest(lessons) if lessons.exists() else []
    rows += [u for u in read_manifest(segments) if (u.extra or {}).get("use") == "target"] if segments.exists() else []
    found = [row for row in rows if Path(row.audio_filepath).is_file()]
    if lost := len(rows) - len(found):
        log.warning("%d clips that %s learned from have moved, so they cannot be recognised.", lost, path.parent)
    return found
