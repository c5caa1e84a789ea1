"""What a review has come to: how much is done, the model's WER on the set-aside clips, and what to run next."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from speech_da.audio.identity import Shared, Speech
from speech_da.data_prep.formats.review import SAME_SPEAKER, Review, is_set_aside
from speech_da.intervals import jackknife_change_interval, resampling_groups
from speech_da.manifest import Utterance, seconds
from speech_da.review.request import Request
from speech_da.review.rounds import reviews_before
from speech_da.text.scoring import score_transcript

_FEWEST_GROUPS = 3  # whose differences say anything of the others


class Estimate(NamedTuple):
    """A model's WER on the set-aside clips that it transcribed and a person checked."""

    model: str
    wer: float
    interval: list[float] | None
    clips: int
    queued: int
    words: int
    same_speaker: int  # clips whose speaker or recording the model has learned from, or that gave picked clips too

    def __str__(self) -> str:
        spread = f" (95% interval {self.interval[0]:.1%} to {self.interval[1]:.1%})" if self.interval else ""
        basis = f"Set-aside clips checked: {self.clips} of {self.queued}, with {self.words} words."
        few = "" if self.interval else " They are too few, or too alike, for an interval."
        same = f" Of them, {self.same_speaker} have the same speaker or recording as clips that are trained on."
        return f"{self.model} has a WER of {self.wer:.1%}{spread}. {basis}{few}{same * bool(self.same_speaker)}"


def estimates(review: Review) -> list[Estimate]:
    by_model = defaultdict[str, dict[str, Utterance]](dict)
    queue = dict(zip(review.queue, review.rows(), strict=True))
    for clip, row in queue.items():
        if is_set_aside(row):
            by_model[row.model_labelled or "The model"][clip] = row
    picked = Speech([row for row in queue.values() if not is_set_aside(row)])
    found = []
    for model, rows in by_model.items():
        checked = [(row, review.checked[clip]) for clip, row in rows.items() if clip in review.checked]
        scores = [score_transcript(said.text or "", heard.text or "", 0.0) for heard, said in checked]
        errors, words = [score.word_errors for score in scores], [score.words for score in scores]
        if sum(words):
            interval = wer_interval(errors, words, resampling_groups([row for row, _ in checked])[0])
            same = sum((u.extra or {}).get(SAME_SPEAKER) or picked.shares(Shared.SPEAKER, u) for u, _ in checked)
            found.append(Estimate(model, sum(errors) / sum(words), interval, len(checked), len(rows), sum(words), same))
    return found


def wer_interval(errors: Sequence[int], words: Sequence[int], groups: Sequence[Hashable]) -> list[float] | None:
    """A WER is the change from making no errors. There is none where groups all agree, or it would say nothing."""
    interval = jackknife_change_interval([(0, n) for n in words], list(zip(errors, words, strict=True)), groups)
    if not interval or len(set(groups)) < _FEWEST_GROUPS or not 1e-9 < interval[1] - interval[0] < 1:
        return None
    return [max(0.0, bound) for bound in interval]


def findings(review: Review) -> list[str]:
    statuses = Counter[str](review.decision(clip).status for clip in review.queue)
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
