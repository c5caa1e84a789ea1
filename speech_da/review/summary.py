"""What a review has come to: how much is done, the model's WER on the set-aside clips, and what to run next."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from speech_da.data_prep.formats.review import Review, is_set_aside
from speech_da.intervals import ratio_interval
from speech_da.manifest import Utterance, seconds
from speech_da.review.picking import voice_of
from speech_da.review.request import Request
from speech_da.review.rounds import reviews_before
from speech_da.text.scoring import score_transcript

_FEWEST_GROUPS = 6  # of which a bootstrap can tell the spread


class Estimate(NamedTuple):
    """A model's WER on the set-aside clips that it transcribed and a person checked."""

    model: str
    wer: float
    interval: list[float] | None
    clips: int
    queued: int
    words: int
    voices: int

    def __str__(self) -> str:
        spread = f" (95% interval {self.interval[0]:.1%} to {self.interval[1]:.1%})" if self.interval else ""
        text = (
            f"{self.model} has a WER of {self.wer:.1%}{spread} on the {self.clips} of its {self.queued} set-aside "
            f"clips that are checked: {self.words} words of {self.voices} speakers or recordings."
        )
        few = " With so few of those, the interval covers these alone." if self.voices < _FEWEST_GROUPS else ""
        return text.replace(" of 1 speakers or recordings", " of one speaker or recording") + few * bool(spread)


def estimates(review: Review) -> list[Estimate]:
    by_model = defaultdict[str, dict[str, Utterance]](dict)
    for clip, row in review.queue.items():
        if is_set_aside(row):
            by_model[row.model_labelled or "The model"][clip] = row
    found = []
    for model, rows in by_model.items():
        checked = [(row, review.checked[clip]) for clip, row in rows.items() if clip in review.checked]
        scores = [score_transcript(said.text or "", heard.text or "", 0.0) for heard, said in checked]
        errors, words = [score.word_errors for score in scores], [score.words for score in scores]
        if sum(words):
            voices = [voice_of(row) for row, _ in checked]
            groups = voices if len(set(voices)) >= _FEWEST_GROUPS else range(len(voices))
            wer, interval = sum(errors) / sum(words), ratio_interval(errors, words, groups)
            found.append(Estimate(model, wer, interval, len(checked), len(rows), sum(words), len(set(voices))))
    return found


def findings(review: Review) -> list[str]:
    statuses = Counter(review.decision(clip).status for clip in review.queue)
    checked = [row for clip, row in review.queue.items() if clip in review.checked]
    names = {"unusable": "Unusable", "skipped": "Skipped", "open": "Not yet seen"}
    rest = "".join(f" {name}: {statuses[status]}." for status, name in names.items() if statuses[status])
    done = f"Checked: {len(checked)} of {len(review.queue)} clips, {seconds(checked) / 60:.1f} minutes."
    return [done + rest, *map(str, estimates(review))]


def next_commands(review: Review, request: Request) -> list[str]:
    """To adapt, and then to pick more clips with the result. There is none until a clip can be trained on."""
    if all(map(is_set_aside, review.checked.values())):
        return []
    runs = (Path("checkpoints", f"{request.out.resolve().name}-{number}") for number in count(1))
    run = next(path for path in runs if not path.exists())
    shared = _repeated("--channel", [request.channel]) + _repeated("--hot-words", [request.hot_words])
    data = _repeated("--labelled", [*reviews_before(request.out), request.out]) + _repeated("--target", request.audio)
    commands = [
        ["adapt", request.model, *data, *shared, "--out", run],
        ["review", run, *request.audio, *shared, "--out", request.out],
    ]
    return [shlex.join(["speech-da", *map(str, command)]) for command in commands]


def _repeated(option: str, values: Sequence[object]) -> list[object]:
    return [part for value in values if value is not None for part in (option, value)]
