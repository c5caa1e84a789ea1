"""Scores a recogniser and builds the results document that docs/evaluation.md describes."""

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from speech_da.audio.clips import check_audio
from speech_da.audio.identity import Shared, clip_id
from speech_da.data.checks import warn_if_rows_stop_early
from speech_da.decoding.hot_words import score_hot_words
from speech_da.errors import InputError, bullet_list
from speech_da.files import write_atomically
from speech_da.inference import Recognizer
from speech_da.inference.recognizer import LOSS_SECONDS
from speech_da.inference.transcriber import Transcriber
from speech_da.intervals import ratio_interval, resampling_groups
from speech_da.manifest import Utterance, accent_key, require_transcripts, speaker_key
from speech_da.metrics import NORMALISERS, counted_rows
from speech_da.terminal import progress_bar
from speech_da.text import Vocabulary, describe_characters
from speech_da.text.scoring import DEFAULT_NORMALISER, Score, error_rates, score_transcript

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
NO_ACCENT = "unknown"
_ROW_KEYS = ("audio_filepath", "offset", "duration", "channel", "speaker", "accent")
_BASELINE_KEYS = ("reference", "hypothesis", "transcript")

Results = dict[str, Any]


def evaluate(
    model: Transcriber,
    utterances: Sequence[Utterance],
    baseline: Transcriber | None = None,
    normaliser: str = DEFAULT_NORMALISER,
) -> Results:
    """WER, CER and CTC loss with intervals, overall and by accent, and the paired change from `baseline`.

    `normaliser` is "spoken", under which "$25" equals "twenty five dollars", or "plain".
    """
    if normaliser not in NORMALISERS:
        raise InputError(f"There is no normaliser called {normaliser!r}. Choose {' or '.join(NORMALISERS)}.")
    check_rows(utterances)
    return evaluate_checked(model, utterances, baseline, normaliser)


def check_rows(utterances: Sequence[Utterance]) -> None:
    """All that can be wrong without a model."""
    require_transcripts(utterances, "scoring")
    check_audio(utterances, as_clips=False)
    warn_if_rows_stop_early(utterances)


def evaluate_checked(
    model: Transcriber, utterances: Sequence[Utterance], baseline: Transcriber | None, normaliser: str
) -> Results:
    """`evaluate`, for rows that have been through `check_rows`."""
    model.note_unknown({u.accent or NO_ACCENT for u in utterances})
    with progress_bar() as bar:
        task = bar.add_task("Scoring", total=len(utterances) * (2 if baseline else 1))
        scores = model.score(utterances, lambda done: bar.advance(task, done))
        before = baseline.score(utterances, lambda done: bar.advance(task, done)) if baseline else None
    vocabularies = [each.vocabulary for each in (model, baseline) if each]
    scores = _rescored(utterances, scores, normaliser, vocabularies)
    before = before and _rescored(utterances, before, normaliser, vocabularies)
    unknown = vocabularies[0].unknown_characters((u.text or "" for u in utterances), spell=normaliser != "plain")
    is_ctc = isinstance(model, Recognizer)  # Whisper has no CTC loss, however long a clip is
    _warn(utterances, scores, unknown, is_ctc)
    learned = model.learned | baseline.learned if baseline else model.learned
    summary = summarise(utterances, scores, before, is_ctc, list(map(learned.shared_with, utterances)))
    if phrases := _decoding(model).get("hot_words"):
        overall = summary["overall"]
        overall |= _hot_word_figures(phrases, utterances, counted_rows(summary), "transcript")
        if before:
            overall["baseline"] |= _hot_word_figures(phrases, utterances, counted_rows(summary), "baseline_transcript")
    return {
        "format_version": FORMAT_VERSION,
        "normaliser": normaliser,
        "selection": model.selection,
        "decoding": _decoding(model),
        **({"baseline_selection": baseline.selection, "baseline_decoding": _decoding(baseline)} if baseline else {}),
        "unknown_characters": dict(unknown),
        "model_labelled_references": dict(Counter(u.model_labelled for u in utterances if u.model_labelled)),
        **summary,
    }


def summarise(
    utterances: Sequence[Utterance],
    scores: Sequence[Score],
    before: Sequence[Score] | None,
    is_ctc: bool = True,
    shared: Sequence[Shared] = (),
) -> Results:
    """`shared` is what each row has in common with the training audio. Rows that were trained on are scored apart."""

    def summary(rows: Sequence[int]) -> Results:
        chosen = [utterances[row] for row in rows]
        figures = _summary(chosen, [scores[row] for row in rows], [before[row] for row in rows] if before else None)
        return figures if is_ctc else figures | {"too_short_for_ctc": 0}

    shared = shared or [Shared.NOTHING] * len(utterances)
    trained_on = [row for row, common in enumerate(shared) if common == Shared.SOUND]
    counted = [row for row, common in enumerate(shared) if common != Shared.SOUND] or trained_on
    spellings: dict[str, str] = {}
    by_accent = defaultdict(list)
    for row in counted:
        accent = utterances[row].accent or NO_ACCENT
        by_accent[spellings.setdefault(accent_key(accent), accent)].append(row)
    return {
        "overall": summary(counted),
        **({"trained_on": summary(trained_on)} if trained_on else {}),
        "same_speaker": sum(common in (Shared.SPEAKER, Shared.RECORDING) for common in shared),
        "domains": {accent: summary(rows) for accent, rows in by_accent.items()},
        "utterances": [
            {
                **{key: getattr(u, key) for key in _ROW_KEYS},
                **asdict(scores[row]),
                "trained_on": shared[row] == Shared.SOUND,
                **({f"baseline_{key}": getattr(before[row], key) for key in _BASELINE_KEYS} if before else {}),
            }
            for row, u in enumerate(utterances)
        ],
    }


def with_units(clips: Iterable[Results]) -> Iterable[tuple[Hashable, Results]]:
    """Each of the results' `utterances`, after the unit that an interval resamples it with."""
    clips = list(clips)
    rows = [Utterance(clip["audio_filepath"], clip["duration"], speaker=clip["speaker"]) for clip in clips]
    return zip(resampling_groups(rows)[0], clips, strict=True)


def write_results(path: Path, results: Results) -> None:
    with write_atomically(path) as file:
        file.write(
            json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False).encode(errors="backslashreplace") + b"\n"
        )


def _rescored(
    utterances: Sequence[Utterance], scores: Sequence[Score], normaliser: str, vocabularies: Sequence[Vocabulary]
) -> list[Score]:
    """Both models meet the same references: a diacritic counts if either of them can write it."""

    def can_write(character: str) -> bool:
        return any(vocabulary.can_write(character) for vocabulary in vocabularies)

    texts = ((u.text or "", score.transcript) for u, score in zip(utterances, scores, strict=True))
    losses = (math.inf if score.ctc_loss is None else score.ctc_loss for score in scores)
    return [
        score_transcript(*pair, loss, normaliser=normaliser, can_write=can_write)
        for pair, loss in zip(texts, losses, strict=True)
    ]


def _hot_word_figures(
    phrases: Sequence[str], utterances: Sequence[Utterance], rows: dict[int, Results], key: str
) -> Results:
    found = score_hot_words(phrases, (utterances[row].text or "" for row in rows), (row[key] for row in rows.values()))
    return {"hot_word_recall": found.recall, "hot_word_precision": found.precision, "hot_words_missed": found.missed}


def _decoding(model: Transcriber) -> Results:
    search = model.search.settings if model.search else {}
    arithmetic = {"bfloat16": model.bfloat16, "eight_bit": model.eight_bit}
    return {"lm": None, **search, "suta": model.suta, "vad": model.vad, **arithmetic}


def _summary(utterances: Sequence[Utterance], scores: Sequence[Score], before: Sequence[Score] | None) -> Results:
    groups, unit = resampling_groups(utterances)
    summary = {
        **_figures(scores, groups),
        "utterances": len(scores),
        "speakers": len({speaker_key(u.speaker) for u in utterances if u.speaker}),
        "words": sum(score.words for score in scores),
        **_edits(scores),
        "too_short_for_ctc": sum(map(_is_too_short, utterances, scores)),
        "resampled": unit,
    }
    if before:
        summary["baseline"] = _figures(before, groups) | _edits(before)
        summary["change"] = {**_figures(list(map(_difference, scores, before)), groups), "groups": len(set(groups))}
    return summary


def _figures(scores: Sequence[Score], groups: Sequence[Hashable]) -> Results:
    rates = error_rates(scores)
    losses = [(s.ctc_loss, group) for s, group in zip(scores, groups, strict=True) if s.ctc_loss is not None]
    figures: Results = {
        "wer": rates["wer"],
        "wer_ci": ratio_interval([s.word_errors for s in scores], [s.words for s in scores], groups),
        "cer": rates["cer"],
        "cer_ci": ratio_interval([s.character_errors for s in scores], [s.characters for s in scores], groups),
        "ctc_loss": rates.get("ctc_loss"),
        "ctc_loss_ci": ratio_interval([loss for loss, _ in losses], [1] * len(losses), [g for _, g in losses]),
    }
    has_words = any(score.words for score in scores)
    return figures if has_words else figures | dict.fromkeys(("wer", "wer_ci", "cer", "cer_ci"))


def _edits(scores: Sequence[Score]) -> Results:
    return {key: sum(getattr(s, key) for s in scores) for key in ("substitutions", "deletions", "insertions")}


def _difference(after: Score, before: Score) -> Score:
    """One utterance's change. Figures made from these are paired."""
    return replace(
        after,
        word_errors=after.word_errors - before.word_errors,
        character_errors=after.character_errors - before.character_errors,
        ctc_loss=None if after.ctc_loss is None or before.ctc_loss is None else after.ctc_loss - before.ctc_loss,
    )


def _is_too_short(utterance: Utterance, score: Score) -> bool:
    return score.ctc_loss is None and utterance.duration <= LOSS_SECONDS


def _warn(utterances: Sequence[Utterance], scores: Sequence[Score], unknown: Counter[str], is_ctc: bool) -> None:
    if unknown:
        log.warning("In the references, %s. They count as errors.", describe_characters(unknown))
    if not any(score.words for score in scores):
        log.warning(
            "Every reference is empty, so there is no error rate; the model wrote %d words. If the clips hold speech, "
            'put it in each row\'s "text".',
            sum(score.word_errors for score in scores),
        )
    if too_short := [u.name for u, score in zip(utterances, scores, strict=True) if is_ctc and _is_too_short(u, score)]:
        log.warning(
            "%d clips are too short for their transcripts. They count in WER and CER, but have no CTC loss:%s",
            len(too_short),
            bullet_list(too_short),
        )
    if repeats := len(utterances) - len(set(map(clip_id, utterances))):
        log.warning("%d rows repeat another row's audio, and are scored again.", repeats)
