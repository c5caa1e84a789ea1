"""Whether a command goes on with a review or adds a round of clips to it. Going on loads no model, and no torch."""

import hashlib
import json
import logging
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from speech_da.audio.identity import clip_id
from speech_da.data_prep.formats.review import QUEUE, Review, is_review, write_rows
from speech_da.data_prep.formats.review_audio import recorded_at
from speech_da.errors import InputError
from speech_da.files import locked_folder, write_atomically
from speech_da.review.moved_audio import find_clips
from speech_da.review.request import Request

if TYPE_CHECKING:
    from speech_da.inference.transcriber import Transcriber

log = logging.getLogger(__name__)

RECORD = "review.json"
FORMAT_VERSION = 2  # 1 stored no ids and no sound with its rows
DEFAULT_MINUTES = 10.0
_TAIL_BYTES, _PROBES = 2**18, 16


class Round(BaseModel):
    source: dict[str, Any]  # the model and the audio
    minutes: float
    first_row: int  # of the queue, from 0


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    rounds: list[Round] = []
    after: list[str] = []  # the folders of earlier reviews


def bring_up_to_date(request: Request, open_model: Callable[[], "Transcriber"]) -> int:
    """Adds a round for another model, other audio or more minutes. Returns the first row that is the request's."""
    out = request.out
    with _picking_alone(out):
        record = _read_record(out)
        same = _rounds_of(request, record) if is_review(out) else []
        queue = Review(out).rows() if is_review(out) else []
        asked = request.minutes or (0 if same else DEFAULT_MINUTES)
        if (minutes := asked - sum(each.minutes for each in same)) < 1e-6:
            return same[0].first_row

        from speech_da.review.queueing import new_rows

        record.after = _earlier_reviews(request, record)
        earlier = queue + [row for folder in record.after for row in Review(Path(folder)).rows()]
        if not (rows := new_rows(request, minutes, earlier, open_model)):
            cause = (
                "no new clip with words is left" if earlier else "no speech is detected, or the model finds no words"
            )
            if not queue:
                raise InputError(f"{', '.join(map(str, request.audio))}: {cause}. Name other audio, or try --no-vad.")
            log.warning("Nothing was added to %s, since %s. Name other audio, or try --no-vad.", out, cause)
            return same[0].first_row if same else 0
        added = {clip_id(row): recorded_at(row.audio_filepath, row, out) for row in rows}
        if queue:
            with Review.changing(out) as review:
                review.queue |= added
        else:
            _write_record(out, record)  # marks the folder as a review's, should the process die before the last line
            write_rows(out / QUEUE, added)
        record.rounds.append(Round(source=_source(request), minutes=minutes, first_row=len(queue)))
        _write_record(out, record)
        return (same or record.rounds[-1:])[0].first_row


def _rounds_of(request: Request, record: Record) -> list[Round]:
    """Those of the same model, audio and channel, wherever they lie now. The folder learns what has moved."""
    source, before = _source(request), record.model_dump()
    # A colleague may have been sent the folder alone.
    at_hand = [path for path in request.audio if os.path.exists(path) and not _is_own(request.out, path)]  # noqa: PTH110
    with Review.changing(request.out) as review:
        clips, lost = list(review.queue), set[str]()
        for clip in clips:
            if row := review.recording(clip):
                review.move(clip, row.audio_filepath)
            else:
                lost.add(clip)
        starts = [each.first_row for each in record.rounds]
        rounds = [
            (each, clips[each.first_row : end]) for each, end in zip(record.rounds, [*starts[1:], None], strict=False)
        ]
        named = [own for each, own in rounds if each.source["audio"] == source["audio"]]
        must_look = at_hand and (not named or any(lost.intersection(own) for own in named))
        given = find_clips(review, at_hand) if must_look else set()
    same, names = [], (source["model"], os.path.realpath(request.model))  # format 1 knew a folder by its path
    for each, own in rounds:
        if len(each.source["audio"]) == len(source["audio"]) and len(given.intersection(own)) > len(own) / 2:
            each.source["audio"] = source["audio"]
        typed = [review.queue[clip].model_labelled for clip in own[:1]]
        is_model = each.source["model"] in names or (not os.path.exists(request.model) and request.model in typed)  # noqa: PTH110
        if is_model and each.source | {"model": source["model"]} == source:
            each.source = source
            same.append(each)
    record.format_version = FORMAT_VERSION
    if record.model_dump() != before:
        _write_record(request.out, record)
    if not same and not at_hand and record.rounds:
        log.warning("%s: is not the review's audio, so no clips are added.", ", ".join(map(str, request.audio)))
        return [Round(source=source, minutes=math.inf, first_row=0)]
    return same


def _is_own(folder: Path, path: Path) -> bool:
    return path.resolve() in (folder.resolve(), folder.resolve() / "clips")


def reviews_before(out: Path) -> list[str]:
    """The folders of the earlier reviews that this one follows."""
    return list(filter(is_review, (_followed(out, each) for each in _read_record(out).after)))


@contextmanager
def _picking_alone(out: Path) -> Iterator[None]:
    """A refused command leaves no new folder."""
    if os.path.lexists(out) and not out.is_dir():
        raise InputError(f"--out {out} is a file. Give a folder.")
    if not (out / RECORD).exists() and any(out.glob("[!.]*")):
        raise InputError(f"--out {out}: holds other files, and no {RECORD}. Give a new or empty folder.")
    busy = f"Another `review` is picking clips for {out}. Run this one when it has finished."
    with locked_folder(out, ".picking.lock", busy):
        yield


def _read_record(out: Path) -> Record:
    if not (path := out / RECORD).exists():
        return Record()
    try:
        record = Record.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path}: is not what `review` wrote. Restore it, or give another --out.") from None
    if record.format_version > FORMAT_VERSION:
        raise InputError(f"{path}: was written by a later speech-da. Upgrade it.")
    if record.rounds and not is_review(out):
        raise InputError(f"{out / QUEUE}: is missing. Restore it, or give another --out.")
    return record


def _write_record(out: Path, record: Record) -> None:
    with write_atomically(out / RECORD) as file:
        file.write(json.dumps(record.model_dump(), indent=2).encode())


def _source(request: Request) -> dict[str, Any]:
    audio = sorted(set(map(os.path.realpath, request.audio)))
    return {
        "model": _digest_of_weights(Path(request.model)) or request.model,
        "audio": audio,
        "channel": request.channel,
    }


def _digest_of_weights(model: Path) -> str | None:
    """A model may move, or be made again under its old name. A checkpoint ends with the checksums of its tensors."""
    stored = next(filter(os.path.isfile, (model, model / "best.ckpt")), None)
    files = filter(Path.is_file, sorted(model.iterdir())) if os.path.isdir(model) else ()  # noqa: PTH112
    if not (weights := stored or max(files, key=os.path.getsize, default=None)):
        return None
    digest, last = hashlib.sha256(), max(0, weights.stat().st_size - _TAIL_BYTES)
    with weights.open("rb") as file:
        for probe in [_PROBES] if stored else range(_PROBES + 1):
            file.seek(last * probe // _PROBES)
            digest.update(file.read(_TAIL_BYTES))
    return digest.hexdigest()[:16]


def _followed(out: Path, earlier: str) -> str:
    """An earlier review that is gone may have moved together with this one."""
    beside = out.resolve().parent / Path(earlier).name
    return str(beside) if not is_review(earlier) and is_review(beside) else earlier


def _earlier_reviews(request: Request, record: Record) -> list[str]:
    """Those that `--after` names or the model was adapted on, and those that came before them."""
    for folder in request.after:
        if not is_review(folder):
            raise InputError(f"--after {folder}: holds no {QUEUE}. Give the folder of an earlier review.")
    found, waiting = [os.path.realpath(request.out)], record.after + _adapted_on(request.model)
    waiting += map(str, request.after)
    while waiting:
        if (real := os.path.realpath(_followed(request.out, waiting.pop()))) in found:
            continue
        if is_review(real):
            found.append(real)
            waiting += reviews_before(Path(real))
        else:
            log.warning("The earlier review %s is gone, so its clips may be picked again. Name it with --after.", real)
    return found[1:]


def _adapted_on(model: str) -> list[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        folder = Path(model).parent if model.endswith(".ckpt") else Path(model)
        return list(json.loads((folder / "results.json").read_bytes())["adaptation"]["reviews"])
    return []
