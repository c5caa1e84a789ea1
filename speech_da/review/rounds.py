"""Whether a command goes on with a review or adds a round of clips to it. Going on loads no model, and no torch."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from speech_da.data_prep.formats.review import QUEUE, Review, is_review, with_absolute_paths
from speech_da.errors import InputError
from speech_da.files import locked_folder, write_atomically
from speech_da.manifest import write_manifest
from speech_da.review.request import Request

if TYPE_CHECKING:
    from speech_da.inference import Recognizer

log = logging.getLogger(__name__)

RECORD = "review.json"
FORMAT_VERSION = 1
DEFAULT_MINUTES = 10.0
_TAIL_BYTES = 2**18


class Round(BaseModel):
    source: dict[str, Any]  # the model and the audio
    minutes: float
    first_row: int  # of the queue, from 0


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    rounds: list[Round] = []
    after: list[str] = []  # the folders of earlier reviews


def bring_up_to_date(request: Request, open_model: Callable[[], "Recognizer"]) -> int:
    """Adds a round for another model, other audio or more minutes. Returns the first row that is the request's."""
    out = request.out
    with _picking_alone(out):
        record, source = _read_record(out), _source(request)
        queue = list(Review(out).queue.values()) if is_review(out) else []
        same = [each for each in record.rounds if each.source == source]
        asked = request.minutes or (0 if same else DEFAULT_MINUTES)
        if (minutes := asked - sum(each.minutes for each in same)) < 1e-6:
            return same[0].first_row

        from speech_da.review.queueing import new_rows

        record.after = _earlier_reviews(request, record)
        earlier = queue + [row for folder in record.after for row in Review(Path(folder)).queue.values()]
        if not (rows := new_rows(request, minutes, earlier, open_model)):
            cause = "no new clip with words is left" if earlier else "the model finds no words there"
            if not queue:
                raise InputError(f"{', '.join(map(str, request.audio))}: {cause}. Name other audio, or try --no-vad.")
            log.warning("Nothing was added to %s, since %s.", out, cause)
        if not queue:  # marks the folder as a review's, should the process die before the last line
            _write_record(out, record)
        write_manifest(out / QUEUE, with_absolute_paths(queue) + rows)
        record.rounds.append(Round(source=source, minutes=minutes, first_row=len(queue)))
        _write_record(out, record)
        return (same or record.rounds[-1:])[0].first_row


def reviews_before(out: Path) -> list[str]:
    """The folders of the earlier reviews that this one follows."""
    return list(filter(is_review, _read_record(out).after))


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
    """A run may be made again under its old name. A checkpoint ends with the checksums of its tensors, which tell."""
    model, digest = Path(request.model), None
    if weights := next(filter(os.path.isfile, (model, model / "best.ckpt")), None):
        with weights.open("rb") as file:
            file.seek(max(0, weights.stat().st_size - _TAIL_BYTES))
            digest = hashlib.sha256(file.read()).hexdigest()[:16]
    name = digest or (os.path.realpath(model) if os.path.exists(model) else request.model)  # noqa: PTH110
    return {"model": name, "audio": sorted(set(map(os.path.realpath, request.audio))), "channel": request.channel}


def _earlier_reviews(request: Request, record: Record) -> list[str]:
    """Those that `--after` names or the model was adapted on, and those that came before them."""
    for folder in request.after:
        if not is_review(folder):
            raise InputError(f"--after {folder}: holds no {QUEUE}. Give the folder of an earlier review.")
    found, waiting = [os.path.realpath(request.out)], record.after + _adapted_on(request.model)
    waiting += map(str, request.after)
    while waiting:
        if (real := os.path.realpath(waiting.pop())) in found:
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
