from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from speech_da import InputError, load
from speech_da.cli.options import Model, Suta
from speech_da.manifest import Utterance, default_accent, read_manifest


def evaluate(
    model: Model,
    manifests: Annotated[list[Path], typer.Argument(metavar="MANIFEST...", help="Transcribed manifests.")],
    baseline: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Add the paired change from this model.")
    ] = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures and every hypothesis.")] = None,
    suta: Suta = False,
) -> None:
    """Print WER, CER and CTC loss for each accent, with 95% intervals."""
    distinct = {path.resolve(): path for path in manifests}
    utterances = [utterance for path in distinct.values() for utterance in _with_accents(path)]
    if json and (json.is_dir() or json.resolve() in distinct or json.suffix in (".jsonl", ".ckpt")):
        raise InputError(f"--json {json} names a folder, a manifest or a checkpoint. Give a name such as results.json.")

    from speech_da.evaluation import results as evaluation
    from speech_da.evaluation.tables import format_results

    results = evaluation.evaluate(load(model, suta=suta), utterances, load(baseline) if baseline else None)
    print(format_results(results))
    if json:
        evaluation.write_results(json, results)


def _with_accents(manifest: Path) -> list[Utterance]:
    accent = default_accent(manifest)
    return [replace(u, accent=u.accent or accent) for u in read_manifest(manifest)]
