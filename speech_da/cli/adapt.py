from pathlib import Path
from typing import Annotated

import typer

from speech_da.cli.decoding import HotWordFile
from speech_da.cli.options import Channel, Device, Devices, Model, Out, Overrides, Private, Resume, Wandb


def adapt(
    model: Model,
    out: Out = None,
    target: Annotated[
        list[Path] | None,
        typer.Option(metavar="AUDIO", help="A folder of audio, a recording or a manifest. Its text is never read."),
    ] = None,
    source: Annotated[
        list[Path] | None, typer.Option(metavar="MANIFEST", help="Transcribed speech that the model must not forget.")
    ] = None,
    labelled: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Recordings with typed-up transcripts, a manifest, or a `review` folder."),
    ] = None,
    text: Annotated[
        list[Path] | None, typer.Option(metavar="FILE|FOLDER", help="Documents with your trade's words.")
    ] = None,
    dev: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="As --labelled, for model selection and WER."),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="self-training (the default), dauto, dann, fine-tuning or hierarchical; join with +."
        ),
    ] = None,
    teacher: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="A stronger model to label the target audio; may repeat.")
    ] = None,
    lm: Annotated[
        str | None, typer.Option(metavar="FILE", help="An ARPA n-gram model to decode with, in place of --text.")
    ] = None,
    channel: Channel = None,
    overrides: Overrides = None,
    devices: Devices = None,
    resume: Resume = False,
    wandb: Wandb = False,
    private: Private = False,
    hot_words: HotWordFile = None,
    rounds: Annotated[
        int | None,
        typer.Option(min=1, max=100, metavar="N", help="Label the audio anew with the better model, at most N times."),
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="MINUTES", help="Learn from as much audio as fits into about this time.")
    ] = None,
    device: Device = None,
    exact: Annotated[bool, typer.Option("--exact", help="Train and listen in float32, which is slower.")] = False,
) -> None:
    """Make a recogniser better on your speakers and words, and show whether it is. Data options may repeat."""
    from speech_da import adaptation
    from speech_da.adaptation.summary import format_summary
    from speech_da.decoding.hot_words import read_hot_words
    from speech_da.report.page import REPORT
    from speech_da.training.hardware import quieten_lightning

    if out is None:  # no clock or counter in the name: every rank, and --resume, must arrive at the same one
        audio = [path.resolve().stem for path in (target or labelled or text or [])[:1]]
        out = Path("checkpoints") / "-".join([Path(model).resolve().name.removesuffix(".ckpt"), "on", *audio])
    quieten_lightning()
    results = adaptation.adapt(
        model,
        out,
        target=target or (),
        source=source or (),
        labelled=labelled or (),
        dev=dev or (),
        methods=method or (),
        teacher=teacher,
        overrides=[*(overrides or ()), *["trainer.precision=32"] * exact],
        devices=devices,
        resume=resume,
        wandb=wandb,
        private=private,
        lm=lm,
        channel=channel,
        hot_words=read_hot_words(hot_words) if hot_words else (),
        rounds=rounds,
        time_limit=time_limit,
        device=device,
        text=text or (),
    )
    if results:
        print(f"{format_summary(results)}\nThe model is in {out}; give that folder to `transcribe` or `evaluate`.")
        print(f"The report is {out / REPORT}")
