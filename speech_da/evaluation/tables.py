"""A results document as text for the terminal."""

from collections import Counter
from collections.abc import Sequence

from speech_da.evaluation.summary import Results
from speech_da.metrics import METRICS, describe_normaliser, each_once, metrics_in, verdict
from speech_da.report import findings
from speech_da.terminal import format_table

_TERMS, _EXAMPLES = 20, 3


def format_results(results: Results) -> str:
    summaries = [*results["domains"].items(), ("overall", results["overall"])]
    if seen := results.get("trained_on"):
        is_all = seen["utterances"] == len(each_once(dict(enumerate(results["utterances"]))))
        summaries = [(name + " (trained on)" * is_all, figures) for name, figures in summaries]
        summaries += [] if is_all else [("trained on", seen)]
    keys = [key for key in metrics_in(results["overall"]) if key != "ctc_loss" or results["overall"][key] is not None]
    headline, titles, is_speech = METRICS[keys[0]], [METRICS[key].title for key in keys], "wer" in keys
    domain = "Accent" if is_speech else "Domain"
    counts = {"utterances": "Clips", "speakers": "Speakers"} if is_speech else {"examples": "Examples"}
    rows = [[name, *(str(s[count] or "-") for count in counts), *_cells(s, keys)] for name, s in summaries]
    parts = [format_table([domain, *counts.values(), *titles], rows), ""]
    if "change" in results["overall"]:
        header = [domain, f"Baseline {headline.title}", *(f"{title} change" for title in titles)]
        rows = [
            [name, headline.show(s["baseline"][keys[0]]), *_cells(s["change"], keys, "+"), verdict(s["change"])]
            for name, s in summaries
        ]
        parts += [format_table([*header, f"{headline.title.removesuffix(' %')} is"], rows), ""]
    if is_speech:
        parts += [*_term_table(results), *findings.terms(results), *findings.edits(results)]
        unit = " CTC loss: nats per clip." if "ctc_loss" in keys else ""
        parts += [findings.intervals(results) + unit, *findings.caveats(results), describe_normaliser(results)]
    else:
        parts.append("Brackets: 95% bootstrap intervals over examples.")
    for model, count in results.get("model_labelled_references", {}).items():
        parts.append(f"{count} references were model-labelled by {model}. Errors there only show disagreement with it.")
    for key, label in (("selection", "Checkpoint"), ("baseline_selection", "Baseline")):
        if results.get(key):
            parts.append(f"{label}: {results[key]}")
    return "\n".join([*parts, *findings.decoding(results)])


def _term_table(results: Results) -> list[str]:
    """The terms with the most errors, and what stood in their place."""
    if not (terms := findings.wrong_terms(results)):
        return []

    def instead(errors: Sequence[Results], key: str) -> str:
        counts = Counter(error[key] or "(nothing)" for error in errors).most_common(_EXAMPLES)
        return ", ".join(f"{text} x{count}" if count > 1 else text for text, count in counts)

    sides = [key for key in ("baseline_errors", "errors") if key in results["terms"]]
    rows = [
        [
            term.name,
            "missed" if term.is_missed else "falsely written",
            *(instead(getattr(term, key), "heard" if term.is_missed else "said") for key in sides),
            " to ".join(str(len(getattr(term, key))) for key in sides),
        ]
        for term in terms[:_TERMS]
    ]
    header = ["Term", "Error", *(["In its place before", "After"] if len(sides) > 1 else ["In its place"]), "Times"]
    more = [f"And {len(terms) - _TERMS} more, which --json lists."] if len(terms) > _TERMS else []
    return [format_table(header, rows, text_columns=len(header) - 1), *more, ""]


def _cells(figures: Results, keys: Sequence[str], sign: str = "") -> list[str]:
    return [METRICS[key].show(figures[key], figures[f"{key}_ci"], sign) for key in keys]
