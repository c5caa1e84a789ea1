import logging
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speech_da import outputs
from speech_da.cli.options import Device
from speech_da.errors import InputError
from speech_da.terminal import progress_bar

if TYPE_CHECKING:
    from speech_da.data_prep.corpora.synthetic import Script

log = logging.getLogger(__name__)

_METHODS = {"no-adapt": ["objectives.adversarial.weight=0", "objectives.reconstruction.weight=0"], "dauto": []}
_PRETRAINED = "ibm-granite/granite-speech-5.0-470m-turboctc"
# The test voices' transcripts only measure, and less audio judges than in a real run.
_ADAPTING = ["selection.rule=label-free", "adapt.held_out_minutes=0.5"]
_SENTENCES_SHOWN = 3
_CAVEAT = "\nThis speech is synthetic (espeak-ng): the figures show the workflow, not what real accents gain."


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the speech and the runs.")] = Path("checkpoints/demo"),
    device: Device = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="Train from another seed, in a folder under --out.")
    ] = 0,
    adapt: Annotated[
        bool, typer.Option("--adapt", help="Go on to adapt Granite, which takes a 1 GB download and five minutes.")
    ] = False,
) -> None:
    """See adaptation mend synthetic accents, in about two minutes and without a network."""
    from speech_da.devices import choose_device
    from speech_da.training.hardware import quieten_lightning

    # Stored runs beside `synthetic-speech` were trained on other speech, and are left as they are.
    folder = out / f"seed-{seed}" if seed or (out / "synthetic-speech").exists() else out
    outputs.require_replaceable("The demo's", folder / "comparison.json", outputs.RESULTS)
    choose_device(device)  # before the speech is made
    quieten_lightning()
    _compare_methods(folder, device, seed)
    if adapt:
        _adapt_pretrained(folder, device, seed)
    else:
        print(f"\nNext, watch a real pretrained model adapt:\n  {_command('demo', '--adapt', '--out', str(out))}")


def _compare_methods(out: Path, device: str | None, seed: int) -> None:
    from speech_da.config import load_recipe
    from speech_da.data_prep.corpora.synthetic import FEW_WORDS
    from speech_da.evaluation.results import evaluate, write_results
    from speech_da.evaluation.tables import format_results
    from speech_da.inference import Recognizer
    from speech_da.manifest import read_split
    from speech_da.training import train

    corpus = _spoken(FEW_WORDS, out / "few-words")
    for method, overrides in _METHODS.items():
        recipe = load_recipe("accent/demo", [*overrides, f"seed={seed}"])
        # Resuming lets the demo be run again, or after an interruption, without overwriting anything.
        train(recipe, corpus, out / method, resume=(out / method).exists(), device=device)

    test = [row for rows in read_split(corpus, list(FEW_WORDS.clips), "test").values() for row in rows]
    adapted, plain = (Recognizer.load(out / method, device) for method in ("dauto", "no-adapt"))
    results = evaluate(adapted, test, baseline=plain)
    write_results(out / "comparison.json", results)
    print("DAuto against a no-adapt baseline, on unseen voices and sentences.")
    print("Both learned from US transcripts, for as many steps; DAuto also heard CN and IN audio, without theirs.\n")
    print(format_results(results))
    print(_CAVEAT)
    print(f"\nTry the model:\n  {_command('transcribe', str(out / 'dauto'), test[-1].audio_filepath)}")


def _adapt_pretrained(out: Path, device: str | None, seed: int) -> None:
    from speech_da.adaptation import adapt
    from speech_da.data_prep.corpora.synthetic import REQUESTS
    from speech_da.models.huggingface import model_kind
    from speech_da.report.page import REPORT

    log.info("\nNow the main job: adapting %s from untranscribed audio.", _PRETRAINED)
    try:
        model_kind(_PRETRAINED)
    except InputError:
        print(f"\nThe demo ends here: {_PRETRAINED} could not be fetched from the Hugging Face hub.")
        print("Run it again with a network, to see that model adapt.")
        return
    speech, run = _spoken(REQUESTS, out / "requests") / "IN", out / "pretrained"
    target, dev, overrides = [speech / "train.jsonl"], [speech / "test.jsonl"], [*_ADAPTING, f"seed={seed}"]
    results = adapt(_PRETRAINED, run, target=target, dev=dev, overrides=overrides, resume=run.exists(), device=device)
    assert results
    overall, minutes = results["overall"], results["adaptation"]["target_minutes_given"]
    print(f"\n{_PRETRAINED} heard {minutes:.0f} minutes of accented speech, and no transcripts.")
    before, after = overall["baseline"]["wer"], overall["wer"]
    print(f"WER on {overall['speakers']} unseen voices: {before:.1%} before, {after:.1%} after.")
    mended = [row for row in results["utterances"] if not row["word_errors"] and _was_wrong(row)]
    for row in mended[:_SENTENCES_SHOWN]:
        print(f"\n  Before: {row['baseline_transcript']}\n  After:  {row['transcript']}")
    print(f"{_CAVEAT}\nThe report is {run / REPORT}")
    print(f"\nNow give it your own audio:\n  {_command('adapt', _PRETRAINED, '--target', 'YOUR_FOLDER')}")


def _was_wrong(row: dict[str, str]) -> bool:
    return row["baseline_hypothesis"] != row["baseline_reference"]


def _spoken(script: "Script", folder: Path) -> Path:
    from speech_da.data_prep.corpora.synthetic import make_synthetic_corpus

    log.info("Making synthetic speech in %s.", folder)
    with progress_bar() as bar:
        task = bar.add_task("Speaking", total=script.total_clips)
        make_synthetic_corpus(folder, lambda: bar.advance(task), script)
    return folder


def _command(*arguments: str) -> str:
    """As the user can paste it, even if the environment was never activated."""
    program = "speech-da" if shutil.which("speech-da") else os.path.relpath(Path(sys.executable).with_name("speech-da"))
    return shlex.join([program, *arguments])
