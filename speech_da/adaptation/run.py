"""One whole adaptation: segment the audio, label it, fit, and judge the result against the starting model."""

import gc
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from speech_da import checkpoint
from speech_da.adaptation.fit import fit
from speech_da.adaptation.judge import judge
from speech_da.adaptation.label import label
from speech_da.adaptation.plan import Plan, make_plan
from speech_da.adaptation.request import Paths, Request
from speech_da.adaptation.settings import check_request
from speech_da.adaptation.store import LabelStore
from speech_da.adaptation.summary import describe_plan
from speech_da.decoding.hot_words import phrases_in
from speech_da.evaluation.results import Results
from speech_da.report import write_evaluation_report
from speech_da.report.page import REPORT
from speech_da.training import folder as run_folder
from speech_da.training.distributed import from_first_rank
from speech_da.training.hardware import is_first_rank
from speech_da.training.memory import return_freed_memory
from speech_da.unfinished import is_unfinished

log = logging.getLogger(__name__)


def adapt(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    target: Paths = (),
    source: Paths = (),
    labelled: Paths = (),
    dev: Paths = (),
    methods: Sequence[str] = (),
    teacher: str | Sequence[str] | None = None,
    overrides: Sequence[str] = (),
    devices: int | None = None,
    resume: bool = False,
    wandb: bool = False,
    private: bool = False,
    lm: str | os.PathLike[str] | None = None,
    channel: int | str | None = None,
    hot_words: str | Sequence[str] = (),
    rounds: int | None = None,
    time_limit: float | None = None,
    device: str | None = None,
    text: Paths = (),
) -> Results | None:
    """Adapt into the folder `out`, as `speech-da adapt` does. Returns None on ranks after the first.

    `target`, `source`, `labelled`, `dev` and `text` are lists of paths, and `overrides` of `KEY=VALUE` settings.
    The decoder favours `hot_words`, of which a single string is one phrase. `time_limit` is in minutes.
    """
    overrides = [*overrides, *([] if rounds is None else [f"adapt.rounds={rounds}"])]
    teachers = list(dict.fromkeys(map(str, [teacher] if isinstance(teacher, str | os.PathLike) else teacher or ())))
    data, hearing = (target, labelled, source, dev, text), (lm, channel, phrases_in(hot_words))
    out = Path(out)
    request = Request(
        str(model), out, *data, methods, teachers, overrides, devices, *hearing, device, time_limit, wandb
    )
    check_request(request)
    run_folder.require_usable(out, resume)  # before the slower checks
    plan, clips, network = make_plan(request)
    with run_folder.claim(out, resume):
        if from_first_rank(lambda: _has_finished(plan)):
            log.info("%s has finished.", out)
            return json.loads((out / checkpoint.RESULTS).read_bytes()) if is_first_rank() else None
        log.info("%s", describe_plan(plan, clips, network))
        if is_first_rank():
            run_folder.write_recipe(out, plan.recipe)
            clips.write(out)
        store = LabelStore(out, plan.about, plan.recipe)
        with_labels = label(plan, clips, network, store)
        fitted = fit(plan, with_labels, network, store)
        del network
        gc.collect()  # it and the optimiser's state, before two more models are opened
        return_freed_memory()
        if not is_first_rank():
            return None
        results = judge(plan, with_labels, fitted)
        write_evaluation_report(results, out / REPORT, str(out), private)
        run_folder.mark_finished(out)
        return results


def _has_finished(plan: Plan) -> bool:
    out = plan.request.out
    if is_unfinished(out) or not all((out / name).exists() for name in (checkpoint.LAST, checkpoint.RESULTS)):
        return False
    last = checkpoint.read_checkpoint(out / checkpoint.LAST)
    return last["global_step"] == plan.recipe.trainer.max_steps or bool(checkpoint.about_in(last).stopped_early)
