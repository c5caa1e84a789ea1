import os
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from speech_da.errors import InputError
from speech_da.manifest import Utterance
from speech_da.terminal import format_table
from speech_da.text import normalise


def check(
    manifests: Annotated[
        list[Path],
        typer.Argument(metavar="MANIFEST...", help="Manifests, a corpus, or audio with or without transcripts."),
    ],
    frame_ms: Annotated[
        int | None,
        typer.Option(min=1, metavar="MS", help="The model's frame step: 30 by default, and 20 for wav2vec2."),
    ] = None,
) -> None:
    """Describe each accent's data, and name every problem with its file and line."""
    from speech_da.alignment.reading import is_typed_up, scan_transcribed
    from speech_da.audio.listings import manifests_in, read_listings
    from speech_da.config import Recipe
    from speech_da.data_prep.check import check_listings, describe_rates

    listings = {
        os.path.realpath(listing.path): listing
        for given in manifests
        for listing in (
            [scan_transcribed(given, keep_untranscribed=True)]
            if os.path.exists(given) and not manifests_in(given) and is_typed_up(given)  # noqa: PTH110
            else read_listings(given, prefer_manifests=True)
        )
    }
    defaults = Recipe()
    found = check_listings(listings.values(), frame_ms or 10 * defaults.model.stride, defaults.data.max_seconds)
    by_accent = defaultdict(list)
    for u in found.rows:
        by_accent[u.accent or ""].append(u)
    header = ["Accent", *AMOUNTS, "Seconds: min/median/max", "Sample rates", "Characters"]
    table = [
        [accent, *amounts(rows), _durations(rows), describe_rates(found.rates[accent]), _characters(rows)]
        for accent, rows in sorted(by_accent.items())
    ]
    if table:
        print(format_table(header, table), end="\n\n")
    for kind, messages in (("Warning", found.warnings), ("Problem", found.problems)):
        for message in messages:
            print(f"{kind}: {message}")
    tally = f"{len(found.rows)} rows checked. Problems: {len(found.problems)}. Warnings: {len(found.warnings)}."
    if found.problems:
        raise InputError(tally)
    print(tally)


AMOUNTS = ("Clips", "With text", "Hours", "Speakers")


def amounts(rows: Sequence[Utterance]) -> list[str]:
    hours = sum(u.duration for u in rows) / 3600
    return [
        str(len(rows)),
        str(sum(u.text is not None for u in rows)),
        f"{hours:.2f}" if hours >= 0.1 else f"{hours:.4f}",
        str(len({u.speaker for u in rows if u.speaker}) or "-"),
    ]


def _durations(rows: Sequence[Utterance]) -> str:
    durations = [u.duration for u in rows]
    return " / ".join(f"{figure(durations):.1f}" for figure in (min, statistics.median, max))


def _characters(rows: Sequence[Utterance]) -> str:
    """As the model sees them: after normalisation."""
    total, distinct = 0, set[str]()
    for u in rows:
        text = normalise(u.text or "")
        total += len(text)
        distinct.update(text)
    return f"{total} of {len(distinct)} kinds"
