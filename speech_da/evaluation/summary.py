"""From each row's scores to the figures of a results document, with their intervals."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from speech_da.audio.identity import Shared
from speech_da.evaluation.stretches import scores_of_stretches, stretches_of
from speech_da.evaluation.timeline import Timeline
from speech_da.evaluation.written import NO_ACCENT
from speech_da.intervals import jackknife_change_interval, ratio_interval, resampling_groups
from speech_da.manifest import Utterance, accent_key, speaker_key
from speech_da.metrics import EDITS, counted_rows, each_once
from speech_da.text.scoring import LOSS_SECONDS, Score, error_rates

Results = dict[str, Any]

_ROW_KEYS = ("audio_filepath", "offset", "duration", "channel", "speaker", "accent")
_COMPARED = ("reference", "hypothesis", "words", "word_errors")
_SCORE_KEYS = (*_COMPARED, *EDITS, "characters", "character_errors", "ctc_loss", "transcript")
_BASELINE_KEYS = ("reference", "hypothesis", "transcript")
_COUNTS = {"wer": ("word_errors", "words"), "cer": ("character_errors", "characters")}
_MARGIN_SECONDS = 0.5


@dataclass(frozen=True)
class _Row:
    """`scores` holds the model's, then any baseline's."""

    utterance: Utterance
    scores: Sequence[Score]

    @cached_property
    def stretches(self) -> list["_Row"]:
        """Each has an even share of the row's time, so that no model's times decide what is resampled."""
        parts = list(zip(*map(scores_of_stretches, self.scores), strict=True))
        start, seconds = self.utterance.offset, self.utterance.duration / len(parts)
        return [_Row(replace(self.utterance, offset=start + n * seconds), part) for n, part in enumerate(parts)]


def summarise(
    utterances: Sequence[Utterance],
    scores: Sequence[Score],
    before: Sequence[Score] | None,
    is_ctc: bool = True,
    shared: Sequence[Shared] = (),
    sound_ids: Sequence[str] = (),
) -> Results:
    """`shared` is what each row has in common with the training audio. Rows that were trained on are scored apart.

    With `sound_ids`, a row that repeats another's audio counts once in each figure.
    """
    rows = [_Row(row, both) for row, *both in zip(utterances, scores, *filter(None, [before]), strict=True)]
    shared = shared or [Shared.NOTHING] * len(rows)
    listed = [_listed(row, common) for row, common in zip(rows, shared, strict=True)]
    for row, sound in zip(listed, sound_ids, strict=False):
        row["sound_id"] = sound

    def summary(numbers: Iterable[int]) -> Results:
        return _summary([rows[number] for number in numbers], is_ctc)

    trained_on = {number: row for number, row in enumerate(listed) if row["trained_on"]}
    spellings: dict[str, str] = {}
    by_accent = defaultdict[str, dict[int, Results]](dict)
    for number, row in counted_rows({"utterances": listed}, once=False).items():
        accent = row["accent"] or NO_ACCENT
        by_accent[spellings.setdefault(accent_key(accent), accent)][number] = row
    return {
        "overall": summary(counted_rows({"utterances": listed})),
        **({"trained_on": summary(each_once(trained_on))} if trained_on else {}),
        "same_speaker": sum(row["same_speaker"] for row in each_once(dict(enumerate(listed))).values()),
        "domains": {accent: summary(each_once(own)) for accent, own in by_accent.items()},
        "utterances": listed,
    }


def with_units(clips: Iterable[Results]) -> Iterable[tuple[Hashable, Results]]:
    """Each of the results' `utterances`, after the unit that an interval resamples it with."""
    clips = list(clips)
    rows = [Utterance(c["audio_filepath"], c["duration"], c["offset"], speaker=c["speaker"]) for c in clips]
    return zip(resampling_groups(rows)[0], clips, strict=True)


def is_too_short(utterance: Utterance, score: Score) -> bool:
    return score.ctc_loss is None and utterance.duration <= LOSS_SECONDS


def _listed(row: _Row, shared: Shared) -> Results:
    listed = {
        **{key: getattr(row.utterance, key) for key in _ROW_KEYS},
        **_fields(row, _SCORE_KEYS, _BASELINE_KEYS),
        "trained_on": shared == Shared.SOUND,
        "same_speaker": shared in (Shared.SPEAKER, Shared.RECORDING),
    }
    if len(row.stretches) > 1:
        timeline = Timeline(row.utterance, row.scores)
        listed["stretches"] = [
            timeline.span(places, _MARGIN_SECONDS) | _fields(stretch, _COMPARED, _COMPARED[:2])
            for places, stretch in zip(stretches_of(row.scores[0]), row.stretches, strict=True)
        ]
    return listed


def _fields(row: _Row, keys: Sequence[str], baseline_keys: Sequence[str]) -> Results:
    own, *before = row.scores
    fields = {key: getattr(own, key) for key in keys}
    return fields | {f"baseline_{key}": getattr(score, key) for score in before for key in baseline_keys}


def _summary(rows: Sequence[_Row], is_ctc: bool) -> Results:
    stretches = [stretch for row in rows for stretch in row.stretches]
    groups, unit = resampling_groups([stretch.utterance for stretch in stretches])
    unit = "stretches" if unit == "utterances" and len(stretches) > len(rows) else unit
    wholes, parts = (list(zip(*(row.scores for row in each), strict=True)) for each in (rows, stretches))
    own, *before = (_figures(*pair, groups) for pair in zip(wholes, parts, strict=True))
    summary = {
        **own,
        "utterances": len(rows),
        "speakers": len({speaker_key(row.utterance.speaker) for row in rows if row.utterance.speaker}),
        "words": sum(score.words for score in wholes[0]),
        "too_short_for_ctc": sum(is_too_short(row.utterance, row.scores[0]) for row in rows if is_ctc),
        "resampled": unit,
    }
    if before:
        change = _change(own, before[0], parts[0], parts[1], groups)
        summary |= {"baseline": before[0], "change": change | {"groups": len(set(groups)), "resampled": unit}}
    return summary


def _figures(scores: Sequence[Score], stretches: Sequence[Score], groups: Sequence[Hashable]) -> Results:
    rates, has_words = error_rates(scores), any(score.words for score in scores)
    figures: Results = {}
    for key in _COUNTS:
        figures[key] = rates[key] if has_words else None
        errors, totals = zip(*_counts(stretches, key), strict=True)
        figures[f"{key}_ci"] = ratio_interval(errors, totals, groups) if has_words else None
    mean, interval = _loss_change([0.0] * len(groups), [score.ctc_loss for score in stretches], groups)
    figures |= {"ctc_loss": mean, "ctc_loss_ci": interval and [max(0.0, bound) for bound in interval]}
    return figures | {key: sum(getattr(score, key) for score in scores) for key in EDITS}


def _change(
    figures: Results, baseline: Results, after: Sequence[Score], before: Sequence[Score], groups: Sequence[Hashable]
) -> Results:
    change: Results = dict.fromkeys(("wer", "wer_ci", "cer", "cer_ci"))
    for key in _COUNTS if figures["wer"] is not None else ():
        change[key] = figures[key] - baseline[key]
        change[f"{key}_ci"] = jackknife_change_interval(_counts(before, key), _counts(after, key), groups)
    mean, interval = _loss_change([s.ctc_loss for s in before], [s.ctc_loss for s in after], groups)
    return change | {"ctc_loss": mean, "ctc_loss_ci": interval}


def _counts(scores: Sequence[Score], key: str) -> list[tuple[int, int]]:
    errors, total = _COUNTS[key]
    return [(getattr(score, errors), getattr(score, total)) for score in scores]


def _loss_change(
    before: Sequence[float | None], after: Sequence[float | None], groups: Sequence[Hashable]
) -> tuple[float | None, list[float] | None]:
    """The mean over the clips that have both, and its interval."""
    both = [(new - old, group) for old, new, group in zip(before, after, groups, strict=True) if None not in (old, new)]  # type: ignore[operator]
    changes = [(change, 1) for change, _ in both]
    interval = jackknife_change_interval([(0, 1)] * len(both), changes, [group for _, group in both], are_rates=False)
    return math.fsum(change for change, _ in both) / len(both) if both else None, interval
