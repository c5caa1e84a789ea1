from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from speech_da import InputError, load
from speech_da.manifest import Utterance, read_manifest

ModelArgument = Annotated[str, typer.Argument(metavar="MODEL", help="A run folder or a checkpoint file.")]


def evaluate(
    model: ModelArgument,
    manifests: Annotated[list[Path], typer.Argument(metavar="MANIFEST...", help="Transcribed manifests.")],
    baseline: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Add the paired change from this model.")
    ] = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures and every hypothesis.")] = None,
) -> None:
    """Print WER, CER and CTC loss for each accent, with 95% intervals."""
    distinct = {path.resolve(): path for path in manifests}
    utterances = [utterance for path in distinct.values() for utterance in _with_accents(path)]
    if json and (json.is_dir() or json.resolve() in distinct or json.suffix in (".jsonl", ".ckpt")):
        raise InputError(f"--json {json} names a folder, a manifest or a checkpoint. Give a name such as results.json.")

    from speech_da.evaluation import results as evaluation
    from speech_da.evaluation.tables import format_results

    results = evaluation.evaluate(load(model), utterances, load(baseline) if baseline else None)
    print(format_results(results))
    if json:
        evaluation.write_results(json, results)


def _with_accents(manifest: Path) -> list[Utterance]:
    """A row without an accent takes its folder's name in `<accent>/<split>.jsonl`, else its manifest's."""
    in_corpus = manifest.stem.lower().startswith(("train", "dev", "test"))
    accent = manifest.absolute().parent.name if in_corpus else manifest.stem
    return [replace(u, accent=u.accent or accent) for u in read_manifest(manifest)]
