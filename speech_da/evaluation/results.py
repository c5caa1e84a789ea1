"""Scores a recogniser and builds the results document that docs/evaluation.md describes."""

import json
import math
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

from speech_da.audio.identity import sound_id
from speech_da.errors import InputError
from speech_da.evaluation.checks import check_rows, warn_about
from speech_da.evaluation.mismatches import require_own_transcripts
from speech_da.evaluation.saved import read_saved
from speech_da.evaluation.skipped import skipped_passages, without
from speech_da.evaluation.speakers import add_speaker_errors
from speech_da.evaluation.summary import Results, summarise
from speech_da.evaluation.terms import term_results
from speech_da.evaluation.timeline import Timeline
from speech_da.evaluation.written import Transcript, Written, written_by
from speech_da.files import write_atomically
from speech_da.manifest import Utterance
from speech_da.metrics import NORMALISERS, counted_rows
from speech_da.terminal import progress_bar
from speech_da.text.scoring import DEFAULT_NORMALISER, Score, score_transcript

if TYPE_CHECKING:
    from speech_da.inference.transcriber import Transcriber

__all__ = [
    "FORMAT_VERSION",
    "Results",
    "Source",
    "check_rows",
    "evaluate",
    "evaluate_checked",
    "summarise",
    "write_results",
]

FORMAT_VERSION = 1

Source: TypeAlias = Union["Transcriber", Written, str, os.PathLike[str]]
Scorer = Callable[[Utterance, Transcript], Score]


def evaluate(
    model: Source,
    utterances: Sequence[Utterance],
    baseline: Source | None = None,
    normaliser: str = DEFAULT_NORMALISER,
    terms: str | Iterable[str] | None = None,
) -> Results:
    """WER, CER and CTC loss with intervals, overall and by accent, and the paired change from `baseline`.

    Either may be the path of saved transcripts. `normaliser` is "clean", "spoken" or "plain". The `terms` whose
    errors are listed are by default the model's own, or else its hot words.
    """
    if normaliser not in NORMALISERS:
        raise InputError(f"There is no normaliser called {normaliser!r}. Choose {' or '.join(NORMALISERS)}.")
    check_rows(utterances)
    return evaluate_checked(model, utterances, baseline, normaliser, terms)


def evaluate_checked(
    model: Source,
    utterances: Sequence[Utterance],
    baseline: Source | None,
    normaliser: str,
    terms: str | Iterable[str] | None = None,
) -> Results:
    """`evaluate`, for rows that have been through `check_rows`."""
    own, *before = sides = _written(list(filter(None, (model, baseline))), utterances)

    def can_write(character: str) -> bool:
        """Both models meet the same references: a diacritic counts if either of them can write it."""
        return any(side.can_write(character) for side in sides)

    def scored(row: Utterance, heard: Transcript) -> Score:
        loss = math.inf if heard.ctc_loss is None else heard.ctc_loss
        score = score_transcript(row.text or "", heard.text, loss, normaliser=normaliser, can_write=can_write)
        return replace(score, times=heard.times)

    scores = [list(map(scored, utterances, side.transcripts)) for side in sides]
    skipped = _leave_out_skipped(utterances, scores, scored)
    texts = [u.text or "" for u in utterances]
    unknown = (
        own.vocabulary.unknown_characters(texts, spell=normaliser != "plain") if own.vocabulary else Counter[str]()
    )
    warn_about(utterances, scores[0], unknown, own.is_ctc)
    shared = [max(common) for common in zip(*(side.shared for side in sides), strict=True)]
    sounds = list(map(sound_id, utterances))
    summary = summarise(utterances, scores[0], scores[1] if before else None, own.is_ctc, shared, sounds)
    for number, row in enumerate(summary["utterances"]):
        if number in skipped:  # the transcripts are kept whole, for another comparison may leave out less
            whole = zip(("transcript", "baseline_transcript"), sides, strict=False)
            row |= {"skipped": skipped[number]} | {key: side.transcripts[number].text for key, side in whole}
        if "stretches" in row and (times := own.transcripts[number].times):
            row["times"] = [round(time, 2) for time in times]
    add_speaker_errors(summary, utterances, [[(t.text, t.speakers) for t in side.transcripts] for side in sides])
    if terms is None:
        terms = next((side.terms for side in sides if side.terms), [])
    if listed := [terms] if isinstance(terms, str) else list(terms):
        counted = {number: utterances[number] for number in counted_rows(summary)}
        summary["terms"], figures = term_results(listed, counted, scores)
        summary["overall"] |= figures[0]
        if before:
            summary["overall"]["baseline"] |= figures[1]
    return {
        "format_version": FORMAT_VERSION,
        "normaliser": normaliser,
        "overall": summary["overall"],  # `outputs.RESULTS` looks for it near the start, before any long list of terms
        "selection": own.selection,
        "decoding": own.decoding,
        **({"baseline_selection": before[0].selection, "baseline_decoding": before[0].decoding} if before else {}),
        "unknown_characters": dict(unknown),
        "writable_letters": _writable_letters(texts, can_write),
        "model_labelled_references": dict(Counter(u.model_labelled for u in utterances if u.model_labelled)),
        **summary,
    }


def write_results(path: Path, results: Results) -> None:
    with write_atomically(path) as file:
        file.write(
            json.dumps(results, indent=2, ensure_ascii=False, allow_nan=False).encode(errors="backslashreplace") + b"\n"
        )


def _written(sources: Sequence[Source], rows: Sequence[Utterance]) -> list[Written]:
    """Saved transcripts are read first, since they may be refused and a model takes long."""
    sides = [read_saved(source, rows) if isinstance(source, str | os.PathLike) else source for source in sources]
    with progress_bar() as bar:
        task = bar.add_task("Scoring", total=len(rows) * sum(not isinstance(side, Written) for side in sides))
        return [
            side if isinstance(side, Written) else written_by(side, rows, lambda done: bar.advance(task, done))
            for side in sides
        ]


def _leave_out_skipped(
    rows: Sequence[Utterance], by_model: Sequence[list[Score]], scored: Scorer
) -> dict[int, list[Results]]:
    """Scores again each typed-up recording whose typist skipped passages, and lists those by row."""
    typed = {number: row for number, row in enumerate(rows) if "turns" in (row.extra or ())}
    require_own_transcripts(list(typed.values()), [[scores[number] for number in typed] for scores in by_model])
    skipped = {}
    for number, row in typed.items():
        whole = [scores[number] for scores in by_model]
        if (passages := skipped_passages(whole))[0]:
            timeline = Timeline(row, whole)
            skipped[number] = [
                {
                    "offset": timeline.span(range(p.place - 1, p.place), 0)["offset"],
                    "words": len(p.words),
                    "heard": p.text,
                }
                for p in passages[0]
            ]
            for scores, score, own in zip(by_model, whole, passages, strict=True):
                scores[number] = scored(row, without(own, score))
    return skipped


def _writable_letters(references: Iterable[str], can_write: Callable[[str], bool]) -> str:
    """Those beyond ASCII that counted, so that these transcripts score the same when they stand in for the model."""
    forms = (unicodedata.normalize(form, text) for text in references if not text.isascii() for form in ("NFC", "NFD"))
    return "".join(sorted(letter for letter in set().union(*forms) if not letter.isascii() and can_write(letter)))
