"""The page of `evaluate --report` and of `adapt`: who gained, who lost, and what it sounds like."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from speech_da.intervals import jackknife_change_interval, ratio_interval
from speech_da.manifest import speaker_key
from speech_da.metrics import METRICS, counted_rows, describe_normaliser, verdict
from speech_da.report import adaptation, findings
from speech_da.report.clips import CLIP_SECONDS, lined_up, played
from speech_da.report.page import Results, write_page
from speech_da.text.columns import columns_of

# These keep the page to a few megabytes, however large the test set.
_SPEAKERS, _CONFUSIONS, _CLIPS, _TERMS, _CLIP_WORDS = 60, 15, 6, 60, 500

Word = tuple[str, str]  # as said and as heard; one is empty where a word was dropped or added


def write_evaluation_report(
    results: Results, path: str | os.PathLike[str], model: str, private: bool = False, baseline: str | None = None
) -> None:
    """`model` and `baseline` name the models. With `private`, the page holds only figures and accents' names."""
    run, clips = results.get("adaptation"), list(counted_rows(results).values())
    if private:
        model, baseline = "the model", None
        run = run and {**run, "model": "the model", "model_labelled_by": run["model_labelled_by"] and ["a teacher"]}
    compared = "change" in results.get("overall", ())
    clips = [clip | {"number": n} | stretch for n, clip in enumerate(clips) for stretch in clip.get("stretches", [{}])]
    clips = [_with_baseline_errors(clip) for clip in clips] if compared else clips
    speakers, samples = _by_speaker(clips), _samples(clips, compared)
    write_page(
        Path(path),
        "evaluation.html",
        results=results,
        model=model,
        baseline=baseline or (run["model"] if run and not private else None),
        private=private,
        compared=compared,
        run=run,
        decoding=findings.decoding(results, private),
        normaliser=describe_normaliser(results),
        findings=findings,
        terms=[] if private else _terms(results),
        adaptation=adaptation,
        wer=METRICS["wer"],
        verdict=verdict,
        speakers=[
            _speaker(rows, f"Speaker {n}" if private else None) for n, rows in enumerate(speakers[:_SPEAKERS], 1)
        ],
        speaker_count=len(speakers),
        confusions=[] if private else _confusions(clips),
        samples={} if private else {title: [c | lined_up(c) | played(c) for c in rows] for title, rows in samples},
        clip_seconds=CLIP_SECONDS,
        clip_words=_CLIP_WORDS,
    )


def _errors(reference: str, hypothesis: str) -> list[Word]:
    return [(column.said, column.heard) for column in columns_of(reference, hypothesis) if column.is_wrong]


def _with_baseline_errors(clip: Results) -> Results:
    """A written number may have been read in one way for each model, so each has its own reference."""
    clip = {"baseline_reference": clip["reference"], **clip}
    before = len(_errors(clip["baseline_reference"], clip["baseline_hypothesis"]))
    return {**clip, "baseline_errors": before, "change": clip["word_errors"] - before}


def _by_speaker(clips: Iterable[Results]) -> list[list[Results]]:
    """The highest WER first."""
    groups = defaultdict(list)
    for clip in clips:
        if clip["speaker"]:
            groups[speaker_key(clip["speaker"])].append(clip)
    return sorted(groups.values(), key=lambda rows: -(_rate(rows, "word_errors") or 0))


def _rate(clips: Sequence[Results], errors: str) -> float | None:
    words = sum(clip["words"] for clip in clips)
    return sum(clip[errors] for clip in clips) / words if words else None


def _speaker(clips: Sequence[Results], alias: str | None) -> Results:
    words, each = [clip["words"] for clip in clips], range(len(clips))
    errors = {key: [clip[key] for clip in clips] for key in ("baseline_errors", "word_errors") if key in clips[0]}
    rates: Results = {key: (_rate(clips, key), ratio_interval(errors[key], words, each)) for key in errors}
    if "change" in clips[0]:
        before, after = (list(zip(counts, words, strict=True)) for counts in errors.values())
        rates["change"] = _rate(clips, "change"), jackknife_change_interval(before, after, each)
    count = len({clip["number"] for clip in clips})
    return {"name": alias or clips[0]["speaker"], "accent": clips[0]["accent"], "clips": count, **rates}


def _confusions(clips: Sequence[Results]) -> list[tuple[Word, int, int, int]]:
    """The commonest errors of either model, each with its count before and after, and its change for the colour.

    A confusion that became rarer is no gain if its word is wrong just as often in other ways, and likewise for harm.
    """
    before, after = (
        Counter(word for clip in clips if heard in clip for word in _errors(clip[said], clip[heard]))
        for said, heard in (("baseline_reference", "baseline_hypothesis"), ("reference", "hypothesis"))
    )
    word_change = Counter(said for said, _ in after.elements())
    word_change.subtract(said for said, _ in before.elements())

    def change(word: Word) -> int:
        own = after[word] - before[word]
        return own if own * word_change[word[0]] > 0 else 0

    return [(word, before[word], after[word], change(word)) for word, _ in (before | after).most_common(_CONFUSIONS)]


def _samples(stretches: Sequence[Results], compared: bool) -> Iterator[tuple[str, list[Results]]]:
    lists = [("Most improved clips", "change", -1), ("Most harmed clips", "change", 1)]
    for title, key, sign in lists if compared else [("Clips with the most errors", "word_errors", 1)]:
        yield title, sorted((c for c in stretches if sign * c[key] > 0), key=lambda c: -sign * c[key])[:_CLIPS]


def _terms(results: Results) -> list[Results]:
    """Each plays the place of its first error: the model's if it has one, and otherwise the baseline's."""
    rows = []
    for term in findings.wrong_terms(results)[:_TERMS]:
        first, key = (term.errors or term.baseline_errors)[0], "heard" if term.is_missed else "said"
        clip = results["utterances"][first["row"]] | {"offset": first["offset"], "duration": first["duration"]}
        before, after = (Counter(error[key] for error in each) for each in (term.baseline_errors, term.errors))
        rows.append({"term": term.name, "is_missed": term.is_missed, "before": before, "after": after, **played(clip)})
    return rows
