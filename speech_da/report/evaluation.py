"""The page of `evaluate --report` and of `adapt`: who gained, who lost, and what it sounds like."""

import io
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import jiwer
import soundfile

from speech_da.audio.clips import SAMPLE_RATE, read_audio
from speech_da.errors import InputError
from speech_da.intervals import ratio_interval
from speech_da.manifest import speaker_key
from speech_da.metrics import METRICS, counted_rows, describe_decoding, describe_normaliser, describe_overlap, verdict
from speech_da.report import adaptation
from speech_da.report.page import Results, data_uri, write_page

# These keep the page to a few megabytes, however large the test set.
_SPEAKERS, _CONFUSIONS, _CLIPS, _CLIP_SECONDS, _CLIP_WORDS = 60, 15, 6, 30, 500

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
    clips = [_with_baseline_errors(clip) for clip in clips] if compared else clips
    speakers = _by_speaker(clips)
    write_page(
        Path(path),
        "evaluation.html",
        results=results,
        model=model,
        baseline=baseline or (run["model"] if run and not private else None),
        private=private,
        compared=compared,
        run=run,
        decoding=describe_decoding(results, private),
        normaliser=describe_normaliser(results),
        overlap=describe_overlap(results),
        adaptation=adaptation,
        wer=METRICS["wer"],
        verdict=verdict,
        speakers=[
            _speaker(rows, f"Speaker {n}" if private else None) for n, rows in enumerate(speakers[:_SPEAKERS], 1)
        ],
        speaker_count=len(speakers),
        confusions=[] if private else _confusions(clips),
        samples={} if private else {title: list(map(_sample, rows)) for title, rows in _samples(clips, compared)},
        clip_seconds=_CLIP_SECONDS,
        clip_words=_CLIP_WORDS,
    )


def aligned(reference: str, hypothesis: str) -> Iterator[Word]:
    said, heard = reference.split(), hypothesis.split()
    for chunk in jiwer.process_words(reference, hypothesis).alignments[0]:
        words = said[chunk.ref_start_idx : chunk.ref_end_idx], heard[chunk.hyp_start_idx : chunk.hyp_end_idx]
        yield from zip_longest(*words, fillvalue="")


def _errors(reference: str, hypothesis: str) -> list[Word]:
    return [(said, heard) for said, heard in aligned(reference, hypothesis) if said != heard]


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
    words = [clip["words"] for clip in clips]
    rates: Results = {
        key: (_rate(clips, key), ratio_interval([clip[key] for clip in clips], words, range(len(clips))))
        for key in ("baseline_errors", "word_errors", "change")
        if key in clips[0]
    }
    return {"name": alias or clips[0]["speaker"], "accent": clips[0]["accent"], "clips": len(clips), **rates}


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


def _samples(clips: Sequence[Results], compared: bool) -> Iterator[tuple[str, list[Results]]]:
    lists = [("Most improved clips", "change", -1), ("Most harmed clips", "change", 1)]
    for title, key, sign in lists if compared else [("Clips with the most errors", "word_errors", 1)]:
        yield title, sorted((c for c in clips if sign * c[key] > 0), key=lambda c: -sign * c[key])[:_CLIPS]


def _sample(clip: Results) -> Results:
    """`columns` lines up the reference with each transcript: a column for each word, and for each added word.

    A cell holds its text and whether that is wrong.
    """
    prefixes = [prefix for prefix in ("baseline_", "") if f"{prefix}hypothesis" in clip]
    cells: dict[tuple[int, ...], list[tuple[str, bool]]] = defaultdict(lambda: [("", False)] * (1 + len(prefixes)))
    for line, prefix in enumerate(prefixes, start=1):
        reference = clip[f"{prefix}reference"]
        places = [(0, 0), *(place for place, (_, own) in _placed(clip["reference"], reference) if own)]
        for (word, added), (said, heard) in _placed(reference, clip[f"{prefix}hypothesis"]):
            column = cells[*places[word], added]
            column[line] = heard, heard != said
            if not prefix:
                column[0] = said, False
    columns = [cells[place] for place in sorted(cells)]
    return {**clip, "name": Path(clip["audio_filepath"]).name, "columns": columns, "audio": _audio(clip)}


def _placed(reference: str, hypothesis: str) -> Iterator[tuple[tuple[int, int], Word]]:
    """Each aligned pair, with how many words have been said so far and how many added since the last."""
    word = added = 0
    for said, heard in aligned(reference, hypothesis):
        word, added = (word + 1, 0) if said else (word, added + 1)
        yield (word, added), (said, heard)


def _audio(clip: Results) -> str | None:
    """As MP3, which every browser plays. Audio that has since been moved costs only its player."""
    seconds = min(clip["duration"], _CLIP_SECONDS)
    try:
        samples = read_audio(clip["audio_filepath"], clip["offset"], seconds, clip.get("channel"))
    except InputError:
        return None
    soundfile.write(encoded := io.BytesIO(), samples.clip(-1, 1), SAMPLE_RATE, format="MP3")
    return data_uri("audio/mpeg", encoded.getvalue())
