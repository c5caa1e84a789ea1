"""What is said of a speech model's results, in the terminal and in its report alike."""

from collections import defaultdict
from pathlib import PurePath
from typing import NamedTuple

from speech_da.metrics import EDITS, METRICS, counted_rows, each_once
from speech_da.report.page import Results

_UNITS = {"utterances": "clips", "stretches": "half-minute stretches"}


class WrongTerm(NamedTuple):
    """The places where each model missed a term, or else where each wrote it falsely."""

    name: str
    is_missed: bool
    baseline_errors: list[Results]
    errors: list[Results]


def extent(results: Results) -> str:
    rows = counted_rows(results).values()
    count = results["overall"]["utterances"]
    if rows and all("stretches" in row for row in rows):
        return f"{count} recording{'s' * (count != 1)}, {sum(row['duration'] for row in rows) / 60:.0f} minutes in all"
    return f"{count} clip{'s' * (count != 1)}"


def intervals(results: Results) -> str:
    summaries = {**results["domains"], **({"trained on": results["trained_on"]} if "trained_on" in results else {})}
    units = {name: summary["resampled"] for name, summary in summaries.items()}
    usual = results["overall"]["resampled"]
    others = ", ".join(f"{_UNITS.get(unit, unit)} for {name}" for name, unit in units.items() if unit != usual)
    text = f"Brackets: 95% intervals over {_UNITS.get(usual, usual)}{f' (over {others})' if others else ''}."
    if "stretches" in (usual, *units.values()):
        text += " Those over stretches cover these recordings, and not new speakers."
    return text


def edits(results: Results) -> list[str]:
    """A model that drops words can have the same WER as one that misspells them."""
    overall = results["overall"]
    if EDITS[0] not in overall:
        return []
    sides = [overall["baseline"], overall] if "baseline" in overall else [overall]
    wrong, dropped, added = (" to ".join(f"{side[key]:,}" for side in sides) for key in EDITS)
    lead = f"Of {overall['words']:,} words{', from the baseline to the model' * (len(sides) > 1)}"
    lines = [f"{lead}: {wrong} substituted, {dropped} deleted, {added} inserted."]
    if "wrong_speaker" in overall:
        shares = " to ".join(f"{side['wrong_speaker']:.1%}" for side in sides if "wrong_speaker" in side)
        lines.append(f"Wrong speaker: {shares} of the {overall['speaker_words']:,} words heard in named turns.")
    return lines


def caveats(results: Results) -> list[str]:
    """What was left out, and what the speech has in common with the training audio of the model or its baseline."""
    rows = dict(enumerate(results.get("utterances", ())))
    lines, clips = [], len(each_once(rows))
    if (seen := results.get("trained_on")) and seen["utterances"] == clips:
        lines.append("Every one of these clips was trained on, so the figures say nothing about new speech.")
    elif seen:
        lines.append(
            f"{seen['utterances']} of the {clips} clips were trained on. They are scored apart, at "
            f"{METRICS['wer'].show(seen['wer'])}% WER, and count in no other figure."
        )
    if familiar := results.get("same_speaker"):
        lines.append(
            f"Same speaker: {familiar} of the {clips} clips share a speaker or a recording with the training audio, "
            "so new speakers may do worse."
        )
    if clips < len(rows):
        lines.append(f"{len(rows) - clips} of the {len(rows)} rows repeat another's audio, which counts once.")
    if skipped := [passage["words"] for row in each_once(rows).values() for passage in row.get("skipped", ())]:
        lines.append(
            f"Left out, as skipped by the typist: {len(skipped)} passage{'s' * (len(skipped) > 1)} of {sum(skipped):,} "
            f"words, which {'both models' if 'baseline' in results['overall'] else 'the model'} heard and nobody typed."
        )
    return lines


def decoding(results: Results, private: bool = False) -> list[str]:
    """One line, for the model and any baseline."""
    if "decoding" not in results:
        return []
    line = _decoder(results["decoding"], private)
    if "baseline_decoding" in results:
        before = _decoder(results["baseline_decoding"], private)
        line = f"{line}, for both" if line == before else f"{line} for the model; {before} for the baseline"
    return [f"Decoding: {line}."]


def _decoder(used: Results, private: bool) -> str:
    parts = []
    if used.get("lm"):
        name = "a language model" if private else PurePath(used["lm"]).name
        parts.append(f"{name} (weight {used['weight']:g}, word bonus {used['word_bonus']:g})")
    favoured = {"term": used.get("terms"), "hot word": len(used.get("hot_words", ()))}
    parts += [f"{count:,} {name}{'s' * (count > 1)}" for name, count in favoured.items() if count]
    options = {
        "--suta": used.get("suta"),
        "--vad": used.get("vad") is True,
        "--no-vad": used.get("vad") is False,
        "bfloat16": used.get("bfloat16"),
        "8 bits": used.get("eight_bit"),
        "float32": (used.get("bfloat16"), used.get("eight_bit")) == (False, False),
    }
    text = f"beam search with {' and '.join(parts)}" if parts else "beam search" if "beams" in used else "greedy"
    text = ", ".join([text, *(name for name, is_used in options.items() if is_used)])
    if saved := used.get("saved"):
        source = "saved transcripts" if private else f"the transcripts saved in {PurePath(saved).name or saved}"
        return f"{source} ({text})" if "lm" in used else source
    return text


def terms(results: Results) -> list[str]:
    """Figures only, so a private page may show them."""

    def shares(figures: Results) -> str:
        named = {name: figures[f"hot_word_{name}"] for name in ("recall", "precision")}
        return ", ".join(f"{name} {'not measured' if x is None else f'{x:.1%}'}" for name, x in named.items())

    def counts(prefix: str) -> str:
        errors = [error["error"] for error in results["terms"][f"{prefix}errors"]]
        missed, said = errors.count("missed"), results["terms"][f"{prefix}said"]
        return f"{missed} missed of {said} said, and {len(errors) - missed} falsely written"

    overall = results["overall"]
    if "hot_word_recall" not in overall:
        return []
    sides = [
        ("Terms", "", overall),
        *([("The baseline's", "baseline_", overall["baseline"])] if "baseline" in overall else []),
    ]
    return [
        f"{title}: {f'{counts(prefix)}; ' if results.get('terms') else ''}{shares(figures)}."
        for title, prefix, figures in sides
    ]


def wrong_terms(results: Results) -> list[WrongTerm]:
    """The model's commonest errors first, and then those that only the baseline made."""
    found = defaultdict[tuple[str, bool], tuple[list[Results], list[Results]]](lambda: ([], []))
    for side, key in enumerate(("baseline_errors", "errors")):
        for error in results.get("terms", {}).get(key, ()):
            found[error["term"], error["error"] == "missed"][side].append(error)
    listed = [WrongTerm(*key, *errors) for key, errors in found.items()]
    return sorted(listed, key=lambda term: (-len(term.errors), -len(term.baseline_errors), term.name.casefold()))
