"""The results of a finished adaptation: the kept model against the starting one."""

from pathlib import Path
from typing import Any

from speech_da import checkpoint
from speech_da.adaptation.candidates import Candidates
from speech_da.adaptation.plan import Plan
from speech_da.adaptation.verdict import passes
from speech_da.evaluation.results import FORMAT_VERSION, Results, evaluate
from speech_da.inference import Recognizer
from speech_da.manifest import seconds, speaker_of
from speech_da.training.hardware import own_device


def judge(plan: Plan, score_name: str) -> Results:
    model, out, chosen, device = plan.request.model, plan.request.out, plan.chosen, str(own_device(plan.hardware))
    best, last = (checkpoint.read_checkpoint(out / name) for name in (checkpoint.BEST, checkpoint.LAST))
    about, history = checkpoint.about_in(best), last["callbacks"][Candidates.__qualname__]["history"]
    model_labelled = sorted({u.model_labelled for u in chosen.target + chosen.labelled if u.model_labelled})
    batches = last["global_step"] * plan.recipe.trainer.accumulate  # a run may end before it has heard all
    judging = set(map(speaker_of, chosen.dev or chosen.held_out))
    trained_on = set(map(speaker_of, chosen.target + chosen.labelled + chosen.source))
    adaptation: dict[str, Any] = {
        "model": model,
        "teacher": next(iter(plan.request.teachers), None),
        "teachers": list(plan.request.teachers),
        "lm": about.lm,
        "model_labelled_by": model_labelled,
        "reviews": [str(Path(path).absolute()) for path in plan.request.labelled if Path(path).is_dir()],
        "rule": plan.recipe.selection.rule,
        "selected_step": best["global_step"],
        "minutes": {name: seconds(rows) / 60 for name, rows in vars(chosen).items()},
        "target_minutes_given": seconds(plan.given.target) / 60,
        "target_minutes_heard": min(seconds(chosen.target), batches * plan.mixture.seconds_a_batch("target")) / 60,
        "judging_speakers": len(judging),
        "judging_speakers_trained_on": len(judging & trained_on),
        "label_free_score": score_name,
        "candidates": list(history.values()),
    }
    results = {"format_version": FORMAT_VERSION, "selection": about.selection}
    if chosen.dev:
        results = evaluate(Recognizer.load(out, device), chosen.dev, Recognizer.load(model, device))
    elif about.blend and (kept := history[best["global_step"]]).get("blend"):  # an older run judged it unblended
        adaptation["blended"] = kept | {"clearly_better": passes(kept)}
    return {**results, "adaptation": adaptation}
