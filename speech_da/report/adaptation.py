"""What is said of an adaptation run, in the terminal and in its report alike. `run` is the results' `adaptation`."""

from speech_da.report.page import Results


def outcome(run: Results, start: str) -> list[str]:
    """`start` names the starting model."""
    candidates = run["candidates"]
    lines = [f"No checkpoint beat {start}, so the starting model was kept, unchanged."]
    if run["selected_step"]:
        lines = [f"Adapted {start}: kept step {run['selected_step']} of {candidates[-1]['step']}."]
    elif not candidates:
        lines = [f"The weights of {start} are unchanged, since there was no speech to train on."]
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
    if (typed := run.get("typed_words")) and typed["typed"]:
        lines.append(
            f"Of the {typed['typed']:,} words in the {typed['transcripts']} transcripts that were aligned, "
            f"{typed['used'] / typed['typed']:.0%} fit their audio and could be used. The align command lists the rest."
        )
    if run["model_labelled_by"]:
        learner = "It trained" if run["selected_step"] else "The checkpoints that were rejected trained"
        lines.append(f"{learner} on audio that was model-labelled by {', '.join(run['model_labelled_by'])}.")
    return lines + ([f"It decodes with {run['decoder']}."] if "decoder" in run else [])


def label_free_table(run: Results) -> list[list[str]]:
    """With its header. It leaves out the measures that fall wherever training works, and would pass for a gain."""
    title, after = _judged(run)
    both = (run["candidates"][0], after)
    words = after.get("start_words", {})  # older results have none
    return [
        ["", "Before", title],
        ["Characters written", *(f"{c['characters']:.0f}" for c in both)],
        ["Characters changed", "", f"{after['drift']:.1%}"],
        *([f"Words {kind}, of {words['words']}", "", str(count)] for kind, count in words.items() if kind != "words"),
    ]


def label_free_change(run: Results) -> list[str]:
    """What the table can and cannot show."""
    lines = ["Without transcripts no gain was measured: these checks can only show harm."]
    if run["selected_step"] and (words := _judged(run)[1].get("start_words")):
        share = (words["replaced"] + words["dropped"] + words["added"]) / max(1, words["words"])
        lines.append(f"Training moved WER on this audio by about {100 * share:.1f} points at most, up or down.")
    return lines


def _judged(run: Results) -> tuple[str, Results]:
    """The model that was kept, or the last one tried if that is the starting model."""
    if "blended" in run:
        return "After", run["blended"]
    step = run["selected_step"] or run["candidates"][-1]["step"]
    return f"Step {step}", next(candidate for candidate in run["candidates"] if candidate["step"] == step)
