import math
import re
import shlex
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from speech_da.cli.check import AMOUNTS, amounts
from speech_da.errors import InputError, nearest
from speech_da.terminal import format_table, stderr

_CORPUS_HELP = (
    "A corpus: common-voice, l2-arctic, cmu-arctic, speechocean762, librispeech, speech-accent-archive. "
    "Or digits: mnist, usps and svhn. Or your own data's format: folder, table, kaldi, lhotse, nemo, ba-dls."
)


class SplitBy(StrEnum):
    AUTO = "auto"
    SPEAKER = "speaker"
    CLIP = "clip"


def _option(panel: str, text: str, *names: str, **details: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **details)


def prepare(
    context: typer.Context,
    corpus: Annotated[str, typer.Argument(metavar="CORPUS", help=_CORPUS_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets <accent>/<split>.jsonl; other sources there stay.")],
    source: Annotated[
        Path | None, typer.Argument(metavar="[SOURCE]", help="Its file or folder, or where to download it to.")
    ] = None,
    download: Annotated[
        bool, typer.Option("--download", help="Fetch librispeech, speechocean762, cmu-arctic or digits.")
    ] = False,
    part: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="What to download, such as train-clean-100 or ksp.")
    ] = None,
    audio_root: Annotated[
        Path | None, _option("Reading", "The folder that relative audio paths start from.", metavar="DIR")
    ] = None,
    column: Annotated[
        list[str] | None, _option("Reading", "Name a column, as in text=Said; may repeat.", metavar="ROLE=NAME")
    ] = None,
    layout: Annotated[
        str | None, _option("Reading", "What a folder's subfolders are: accent/speaker by default.", metavar="LEVELS")
    ] = None,
    channels: Annotated[
        str | None, _option("Reading", "mix (the default), split, left, right, or a number from 0.", metavar="HOW")
    ] = None,
    allow_commands: Annotated[
        bool, _option("Reading", "Run the shell commands in Kaldi and lhotse files.", "--allow-commands")
    ] = False,
    skip_bad: Annotated[bool, _option("Reading", "Leave bad rows out instead of stopping.", "--skip-bad")] = False,
    accent: Annotated[
        str | None, _option("Accents and filters", "Give every clip this accent.", metavar="NAME")
    ] = None,
    accent_map: Annotated[
        list[str] | None,
        _option("Accents and filters", "A file from labels to accents, or LABEL=ACCENT; may repeat.", metavar="MAP"),
    ] = None,
    only: Annotated[
        list[str] | None, _option("Accents and filters", "Keep only these accents.", metavar="ACCENT,...")
    ] = None,
    min_age: Annotated[
        int | None, _option("Accents and filters", "Leave out younger speakers.", min=0, metavar="YEARS")
    ] = None,
    min_seconds: Annotated[
        float | None, _option("Accents and filters", "Leave out shorter clips.", min=0, metavar="S")
    ] = None,
    max_seconds: Annotated[
        float | None, _option("Accents and filters", "Leave out longer clips.", min=0, metavar="S")
    ] = None,
    split: Annotated[
        str, _option("Splits", "Percent for train/dev/test, or train/test as in the paper's 80/20.", metavar="SHARES")
    ] = "80/10/10",
    split_by: Annotated[
        SplitBy, _option("Splits", "auto keeps speakers apart, and much-read sentences too.", case_sensitive=False)
    ] = SplitBy.AUTO,
    resplit: Annotated[bool, _option("Splits", "Ignore the source's own split.", "--resplit")] = False,
    seed: Annotated[int, _option("Splits", "Another seed gives another split.", metavar="N")] = 0,
    balance: Annotated[
        bool, _option("Splits", "Cut each accent's train hours to the smallest's.", "--balance")
    ] = False,
    max_hours: Annotated[
        float | None, _option("Splits", "Cut each accent's train hours to this.", min=0, metavar="H")
    ] = None,
) -> None:
    """Turn a public corpus or your own files into train, dev and test manifests for each accent."""
    if corpus.lower() in ("digits", "mnist", "usps", "svhn", "reviews"):
        return _fetch_digits(context, corpus.lower(), _listed(part), out)

    from speech_da.data_prep import prepare as preparation
    from speech_da.data_prep import readers
    from speech_da.data_prep.accents import read_accent_map
    from speech_da.data_prep.clips import Reading
    from speech_da.data_prep.columns import ROLES, channel_number
    from speech_da.data_prep.splits import SPLITS, SplitPlan

    kind = readers.corpus_kind(corpus)
    given = {"audio_root": audio_root, "columns": column, "layout": layout, "allow_commands": allow_commands}
    for name in (name for name, value in given.items() if value and name not in readers.CORPORA[kind].options):
        flag = "--column" if name == "columns" else f"--{name.replace('_', '-')}"
        raise InputError(f"{flag} does not apply to {kind}. Leave it out.")
    if part and not download:
        raise InputError("--part chooses what to download. Add --download, or give that part's folder as SOURCE.")
    if accent and accent_map:
        raise InputError("--accent gives every clip one accent, so --accent-map would do nothing. Keep one.")
    if audio_root and not audio_root.is_dir():
        raise InputError(f"--audio-root {audio_root}: no such folder. Check the path.")
    if (
        channels
        and (channels := channels.lower()) not in ("mix", "split", "left", "right")
        and not channels.isdecimal()
    ):
        raise InputError(f"--channels {channels}: give mix, split, left, right, or a channel's number from 0.")

    archives = readers.archives_to_fetch(kind, _listed(part)) if download else {}
    reading = Reading(
        out.resolve(), audio_root, _columns(column or (), list(ROLES)), _layout(layout, accent), allow_commands
    )
    settings = preparation.Settings(
        accent=accent,
        accent_map=read_accent_map(accent_map or ()),
        only=_listed(only),
        min_age=min_age,
        min_seconds=min_seconds,
        max_seconds=max_seconds,
        channels=cast(Any, channels) if channels in (None, "mix", "split") else channel_number(channels or ""),
        skip_bad=skip_bad,
        plan=SplitPlan(*_held_out_shares(split), seed, split_by.value),
        resplit=resplit,
        balance=balance,
        max_hours=max_hours,
    )
    manifests = preparation.prepare(
        kind, readers.locate_source(kind, source, out, download), reading, settings, archives
    )
    paths = sorted(manifests, key=lambda path: (path.parent.name, SPLITS.index(path.stem)))
    table = [[path.parent.name, path.stem, *amounts(manifests[path])] for path in paths]
    print(format_table(["Accent", "Split", *AMOUNTS], table, text_columns=2))
    stderr.print(f"\nNext: {shlex.join(['speech-da', 'check', str(out)])}")


def _fetch_digits(context: typer.Context, corpus: str, parts: Sequence[str], out: Path) -> None:
    from speech_da.examples.digits import DOWNLOADS, download_digits
    from speech_da.examples.texts import REVIEWS

    if corpus == "reviews":
        raise InputError(f"reviews needs no preparing. Get the `data` folder of {REVIEWS}, and give it as --data.")
    given = {name for name in context.params if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"}
    if given - {"part"} != {"corpus", "out", "download"}:
        raise InputError(f"{corpus} is read as it is published. To fetch it, pass only --download, --out and --part.")
    download_digits([part.lower() for part in parts] or (list(DOWNLOADS) if corpus == "digits" else [corpus]), out)
    stderr.print(f"\nNext: {shlex.join(['speech-da', 'compare', 'digits/multiclass', '--data', str(out)])}")


def _listed(values: Sequence[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def _columns(pairs: Sequence[str], roles: Sequence[str]) -> dict[str, str]:
    columns = {}
    for pair in pairs:
        role, equals, name = pair.partition("=")
        if not equals or (role := role.strip().lower()) not in roles:
            raise InputError(
                f"--column {pair}: write ROLE=NAME, such as {nearest(role, roles)}=MyColumn. "
                f"The roles: {', '.join(roles)}."
            )
        columns[role] = name.strip()
    return columns


def _layout(layout: str | None, accent: str | None) -> tuple[str, ...]:
    if layout is None:
        return ("speaker",) if accent else ("accent", "speaker")
    levels = tuple(re.split(r"[/\\,]", layout.lower().strip("/ ")))
    if not set(levels) <= {"accent", "speaker", "skip"} or levels.count("accent") > 1 or levels.count("speaker") > 1:
        raise InputError(f"--layout {layout}: name each level as accent, speaker or skip, such as skip/speaker.")
    return levels


def _held_out_shares(split: str) -> tuple[float, float]:
    """Dev's and test's, from percentages or fractions."""
    try:
        shares = [float(share.strip(" %")) for share in re.split("[/,:]", split)]
    except ValueError:
        shares = []
    total = sum(shares)
    whole = math.isclose(total, 100) or math.isclose(total, 1)
    if len(shares) not in (2, 3) or not whole or min(shares) < 0 or not shares[0]:
        raise InputError(f"--split {split}: give percentages that add up to 100, such as 80/10/10 or 80/20.")
    return (shares[1] / total if len(shares) == 3 else 0.0), shares[-1] / total
