import tempfile
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from speech_da import InputError, outputs
from speech_da.cli import decoding
from speech_da.cli.options import Device, Private
from speech_da.errors import raise_problems
from speech_da.manifest import Utterance


class Normaliser(StrEnum):
    CLEAN = "clean"
    SPOKEN = "spoken"
    PLAIN = "plain"


def evaluate(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", help="A run, checkpoint or Hugging Face model, or saved transcripts: results or a folder."
        ),
    ],
    manifests: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...", help="Folders of typed-up recordings, manifests, or labelled images, texts or sentences."
        ),
    ],
    baseline: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Add the paired change from this model, or its saved transcripts."),
    ] = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures and every hypothesis.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page with terms, confusions and playable clips.")
    ] = None,
    private: Private = False,
    terms: Annotated[
        Path | None, typer.Option(metavar="FILE", help="List the errors in these terms; by default, in the run's.")
    ] = None,
    accent: Annotated[
        str | None,
        typer.Option("--accent", "--domain", metavar="NAME", help="Take every row as this accent or domain."),
    ] = None,
    channel: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The channel, from 0, of rows that name none.")
    ] = None,
    lm: decoding.LanguageModel = None,
    lm_weight: decoding.LanguageWeight = None,
    word_bonus: decoding.WordBonus = None,
    hot_word: decoding.HotWords = None,
    hot_words: decoding.HotWordFile = None,
    tune: decoding.Tune = None,
    vad: decoding.Vad = None,
    fast: decoding.Fast = None,
    suta: decoding.Suta = False,
    normaliser: Annotated[
        Normaliser, typer.Option(case_sensitive=False, help="Spoken counts fillers and repeats; plain also form.")
    ] = Normaliser.CLEAN,
    device: Device = None,
) -> None:
    """Print WER, CER and CTC loss for each accent, or accuracy, F1 or UAS for each domain, with 95% intervals."""
    distinct = {path.resolve(): path for path in manifests}
    if json and json.suffix in (".jsonl", ".ckpt"):
        raise InputError(f"--json {json} names a manifest or a checkpoint. Give a name such as results.json.")
    if report and (report.suffix.lower() not in (".html", ".htm") or (json and report.resolve() == json.resolve())):
        raise InputError(f"--report {report}: the report is a web page. Give it a name such as report.html.")
    for option, path, kind in (("--json", json, outputs.RESULTS), ("--report", report, outputs.REPORT)):
        if path:
            outputs.require_replaceable(option, path, kind, [model, baseline, lm, hot_words, terms, tune, *manifests])
            _require_writable(option, path)
    raise_problems([f"{path}: no such file or folder. Check the path." for path in manifests if not path.exists()])
    if private and not report:
        raise InputError("--private applies to the report. Add --report FILE, or leave it out.")
    settings = decoding.Decoding(lm, lm_weight, word_bonus, hot_word or [], tune, vad, fast, suta, hot_words, device)

    from speech_da.alignment import read_transcribed
    from speech_da.decoding.hot_words import read_hot_words
    from speech_da.evaluation.results import write_results
    from speech_da.evaluation.tables import format_results

    listed = read_hot_words(terms) if terms else None
    if _is_speech(model):
        rows = [replace(u, accent=accent or u.accent) for path in distinct.values() for u in read_transcribed(path)]
        names = [model, baseline] if baseline else [model]
        results = _on_speech(names, rows, channel, settings, normaliser=normaliser.value, terms=listed)
    elif report or terms or channel is not None or not settings.is_plain:
        raise InputError(
            f"--channel, --lm, --vad, --fast, --report and --suta are for speech, and {model} takes images or texts. "
            "Leave them out, and terms and hot words too."
        )
    else:
        from speech_da.examples.scoring import evaluate_files
        from speech_da.linear.predictor import load_predictor

        before = load_predictor(baseline, device) if baseline else None
        results = evaluate_files(load_predictor(model, device), list(distinct.values()), before, accent)
    print(format_results(results))
    if json:
        write_results(json, results)
    if report:
        from speech_da.report import write_evaluation_report

        write_evaluation_report(results, report, model, private, baseline)


def _require_writable(option: str, path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"{option} {path}: cannot write in {folder} ({error.strerror}). Give another name.") from None


def _is_speech(model: str) -> bool:
    from speech_da.evaluation.saved import is_saved

    if is_saved(model):
        return True
    from speech_da import checkpoint

    return checkpoint.kind_of(model) == "speech"


def _on_speech(
    names: Sequence[str], rows: list[Utterance], channel: int | None, settings: decoding.Decoding, **scoring: Any
) -> dict[str, Any]:
    """`names` holds the model's, then any baseline's."""
    from speech_da.audio.channels import on_channel, warn_if_rows_mix_speakers
    from speech_da.evaluation.results import Source, check_rows, evaluate_checked
    from speech_da.evaluation.saved import is_saved, read_saved

    # A model takes long to load, so whatever can be wrong without it is reported first.
    check_rows(scored := on_channel(rows, channel))
    saved = {name: read_saved(name, scored) for name in names if is_saved(name)}
    if models := [name for name in names if name not in saved]:
        _check_models(models, settings.device)
    elif not settings.is_plain:
        raise InputError(
            f"{names[0]} holds saved transcripts, which no option can decode again. Leave out --lm, --vad, --fast, "
            "--suta and hot words, or name the model. To list the errors in some words, use --terms FILE."
        )

    def opened(name: str, settings: decoding.Decoding) -> Source:
        return saved[name] if name in saved else settings.open(name)

    model = opened(names[0], settings)
    before: Source | None = None
    fast = False if settings.suta and not settings.fast else settings.fast  # so that SUTA alone differs
    if len(models) == 2 and Path(models[0]) == Path(models[1]):  # shows what the options add
        from speech_da.inference import Recognizer

        before = Recognizer.load(names[1], settings.device, fast=None if fast is None else False)
    elif names[1:]:  # an option decodes both, or a language model's gain would pass for this model's
        before = opened(names[1], replace(settings, suta=False, fast=fast) if len(models) == 2 else settings)
    results = evaluate_checked(model, scored, before, **scoring)
    if models and channel is None:
        warn_if_rows_mix_speakers(rows)
    return results


def _check_models(models: Sequence[str], device: str | None) -> None:
    from speech_da.devices import choose_device
    from speech_da.models.whisper import is_whisper

    choose_device(device)
    for model in models[1:]:
        is_whisper(model)  # refuses a name that is no model
