"""What is said of an adaptation run, in the terminal and in its report alike. `run` is the results' `adaptation`."""

from speech_da.report.page import Results

_CHANGES = {
    "label_free_change_ci": "The first row's change is",
    "instability_change_ci": "The second row's change is",
}


def outcome(run: Results, start: str) -> list[str]:
    """`start` names the starting model."""
    candidates = run["candidates"]
    lines = [f"No checkpoint beat {start}, so the starting model was kept, unchanged."]
    if run["selected_step"]:
        lines = [f"Adapted {start}: kept step {run['selected_step']} of {candidates[-1]['step']}."]
    for candidate in candidates:  # older results name only a collapse
        collapse = candidate.get("collapse") and f"it looked collapsed: {candidate['collapse']}"
        if cause := candidate.get("objection", collapse):
            lines.append(f"Step {candidate['step']} was rejected, since {cause}.")
    if "blended" in run and not (passed := run["blended"].get("clearly_better")):  # older results judged it unblended
        doubt = "may not be" if passed is None else "is not"
        lines.append(f"Once blended with the starting model, it {doubt} clearly better. Measure WER before using it.")
    if run["selected_step"] and "source_wer" in (kept := _judged(run)[1]):
        against = " against its model-made labels" if kept["source_is_model_labelled"] else ""
        lines.append(
            f"Forgetting: on {run['minutes']['source_dev']:.1f} min of --source that this run held out, WER{against} "
            f"went from {candidates[0]['source_wer']:.1%} to {kept['source_wer']:.1%}."
        )
    if run["selected_step"] and (familiar := run.get("judging_speakers_trained_on")):  # older results do not say
        lines.append(
            f"Judged on the same speaker: training heard {familiar} of the {run['judging_speakers']} speakers or "
            "recordings that judged it, so new ones may gain less."
        )
    if run["model_labelled_by"]:
        learner = "It trained" if run["selected_step"] else "The checkpoints that were rejected trained"
        lines.append(f"{learner} on audio that was model-labelled by {', '.join(run['model_labelled_by'])}.")
    return lines


def label_free_table(run: Results) -> list[list[str]]:
    """With its header."""
    title, after = _judged(run)
    both = (run["candidates"][0], after)
    slowed = [f"{c['instability']:.1%}" for c in both if "instability" in c]  # older results have none
    return [
        ["", "Before", title],
        [run["label_free_score"].capitalize(), *(f"{c['label_free_score']:.1%}" for c in both)],
        *([["Words that change when slowed", *slowed]] if len(slowed) == 2 else []),
        ["Blank frames", *(f"{c['blank_rate']:.1%}" for c in both)],
        ["Characters put out", *(f"{c['characters']:.0f}" for c in both)],
        ["Characters changed", "", f"{after['drift']:.1%}"],
    ]


def label_free_change(run: Results) -> list[str]:
    """A sentence for each change that has an interval, which takes two clips."""
    figures = _judged(run)[1]
    groups = figures.get("resampled", "clips").replace("utterances", "clips")
    lines = [
        f"{lead} {100 * interval[0]:+.1f} to {100 * interval[1]:+.1f} points (95% interval over {groups})."
        for key, lead in _CHANGES.items()
        if (interval := figures.get(key))
    ]
    if run["selected_step"] and lines and all(figures[key][1] >= 0 for key in _CHANGES if figures.get(key)):
        lines.append("No interval excludes zero, so a gain is not certain.")
    return lines


def _judged(run: Results) -> tuple[str, Results]:
    """The model that was kept, or the last one tried if that is the starting model."""
    if "blended" in run:
        return "After", run["blended"]
    step = run["selected_step"] or run["candidates"][-1]["step"]
    return f"Step {step}", next(candidate for candidate in run["candidates"] if candidate["step"] == step)
