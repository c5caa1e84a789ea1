"""What is said of an adaptation run, in the terminal and in its report alike. `run` is the results' `adaptation`."""

from speech_da.report.page import Results


def outcome(run: Results, start: str) -> list[str]:
    """`start` names the starting model."""
    candidates = run["candidates"]
    lines = [f"No checkpoint beat {start}, so the starting model was kept, unchanged."]
    if run["selected_step"]:
        lines = [f"Adapted {start}: kept step {run['selected_step']} of {candidates[-1]['step']}."]
    lines += [f"Step {c['step']} looked collapsed: {c['collapse']}." for c in candidates if c.get("collapse")]
    if blended := run.get("blended"):
        interval = blended["label_free_change_ci"]
        if blended["collapse"] or not (interval and interval[1] < 0):
            lines.append("Once blended with the starting model, it is not clearly better. Measure WER before using it.")
    if run["model_labelled_by"]:
        lines.append(f"It trained on audio that was model-labelled by {', '.join(run['model_labelled_by'])}.")
    return lines


def label_free_table(run: Results) -> list[list[str]]:
    """With its header."""
    title, after = _judged(run)
    both = (run["candidates"][0], after)
    return [
        ["", "Before", title],
        [run["label_free_score"].capitalize(), *(f"{c['label_free_score']:.1%}" for c in both)],
        ["Blank frames", *(f"{c['blank_rate']:.1%}" for c in both)],
        ["Characters put out", *(f"{c['characters']:.0f}" for c in both)],
        ["Characters changed", "", f"{after['drift']:.1%}"],
    ]


def label_free_change(run: Results) -> list[str]:
    """A sentence, if there were clips enough for an interval."""
    if not (interval := _judged(run)[1]["label_free_change_ci"]):
        return []
    low, high = (100 * bound for bound in interval)
    return [f"The first row's change is {low:+.1f} to {high:+.1f} points (95% interval over clips)."]


def _judged(run: Results) -> tuple[str, Results]:
    """The model that was kept, or the last one tried if that is the starting model."""
    if "blended" in run:
        return "After", run["blended"]
    step = run["selected_step"] or run["candidates"][-1]["step"]
    return f"Step {step}", next(candidate for candidate in run["candidates"] if candidate["step"] == step)
