import logging
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from speech_da import outputs
from speech_da.cli.options import Device
from speech_da.terminal import progress_bar

log = logging.getLogger(__name__)

_METHODS = {"no-adapt": ["objectives.adversarial.weight=0", "objectives.reconstruction.weight=0"], "dauto": []}


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the speech and both runs.")] = Path("checkpoints/demo"),
    device: Device = None,
) -> None:
    """Compare no-adapt and DAuto on synthetic accents, in about two minutes and without a network."""
    from speech_da.config import load_recipe
    from speech_da.data_prep.corpora.synthetic import TOTAL_CLIPS, make_synthetic_corpus
    from speech_da.devices import choose_device
    from speech_da.evaluation.results import evaluate, write_results
    from speech_da.evaluation.tables import format_results
    from speech_da.inference import Recognizer
    from speech_da.manifest import read_split
    from speech_da.training import train
    from speech_da.training.hardware import quieten_lightning

    outputs.require_replaceable("The demo's", out / "comparison.json", outputs.RESULTS)
    choose_device(device)  # before the speech is made
    quieten_lightning()
    corpus = out / "synthetic-speech"
    log.info("Making synthetic speech in three accents, in %s.", corpus)
    with progress_bar() as bar:
        task = bar.add_task("Speaking", total=TOTAL_CLIPS)
        make_synthetic_corpus(corpus, lambda: bar.advance(task))
    for method, overrides in _METHODS.items():
        # Resuming lets the demo be run again, or after an interruption, without overwriting anything.
        train(
            load_recipe("accent/demo", overrides), corpus, out / method, resume=(out / method).exists(), device=device
        )

    test = [row for rows in read_split(corpus, ("US", "CN", "IN"), "test").values() for row in rows]
    adapted, plain = (Recognizer.load(out / method, device) for method in ("dauto", "no-adapt"))
    results = evaluate(adapted, test, baseline=plain)
    write_results(out / "comparison.json", results)
    print("DAuto against a no-adapt baseline, on unseen voices and sentences.")
    print("Both learned from US transcripts; DAuto also heard CN and IN audio, without theirs.\n")
    print(format_results(results))
    print("\nThis speech is synthetic (espeak-ng): the figures show the workflow, not what real accents gain.")
    print("\nTry next:")
    print(f"  {_command('transcribe', str(out / 'dauto'), test[-1].audio_filepath)}")
    print(f"  {_command('train', 'accent/dauto', '--data', 'YOUR_CORPUS')}")


def _command(*arguments: str) -> str:
    """As the user can paste it, even if the environment was never activated."""
    program = "speech-da" if shutil.which("speech-da") else os.path.relpath(Path(sys.executable).with_name("speech-da"))
    return shlex.join([program, *arguments])
