"""Everything that is wrong with some manifests or recordings, found in one pass that decodes every clip."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speech_da.audio.clips import SAMPLE_RATE, check_bounds, sample_blocks
from speech_da.audio.files import DURATION_SLACK_SECONDS, in_threads, measure, open_audio
from speech_da.audio.listings import Listing
from speech_da.audio.reader import Reader
from speech_da.data_prep.columns import listing_split
from speech_da.data_prep.copies import find_copies
from speech_da.data_prep.overlap import shared_sentences, shared_speakers
from speech_da.errors import InputError
from speech_da.manifest import Utterance, accent_key, default_accent
from speech_da.terminal import progress_bar
from speech_da.text import Vocabulary
from speech_da.typed import turns_by_row

_SILENCE = 10 ** (-70 / 20)  # a peak under -70 dBFS: ten steps of 16-bit audio
_OVERLAP_SECONDS = 0.25  # neighbouring segments are often padded into each other
_RATE_GAP = 0.25  # the share of one accent's clips that would have to change rate to match another's


class Heard(NamedTuple):
    """What decoding one row showed."""

    rate: int | None = None
    digest: bytes | None = None
    problem: str | None = None
    file_seconds: float = 0.0


@dataclass
class Findings:
    """`problems` would spoil a run or its scores. `warnings` may be what the user wants."""

    rows: list[Utterance] = field(default_factory=list)
    splits: list[str | None] = field(default_factory=list)  # of each row
    rates: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))  # clips, by accent
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_listings(listings: Iterable[Listing], frame_ms: int, max_seconds: float) -> Findings:
    found = Findings()
    spellings: dict[str, str] = {}
    listed = list[Utterance]()
    for path, rows, problems, is_manifest in listings:
        listed += rows * is_manifest
        default = default_accent(path) if is_manifest else (path if path.is_dir() else path.parent).resolve().name
        for u in rows:
            accent = spellings.setdefault(accent_key(u.accent or default), u.accent or default)
            found.rows.append(u if u.accent == accent else replace(u, accent=accent))
        found.splits += [listing_split(path) if is_manifest else None] * len(rows)
        found.problems += problems
    _check_audio(found)
    _check_text(found, frame_ms)
    by_split = defaultdict(list)
    for u, split in zip(found.rows, found.splits, strict=True):
        if split:
            by_split[split].append(u)
    found.problems += shared_speakers(by_split)
    found.warnings += [*shared_sentences(by_split), *_rate_shortcuts(found.rates), *_unspoken(listed)]
    if long := [u for u in listed if u.duration > max_seconds]:
        found.warnings.append(
            f"{long[0].origin}: is over {max_seconds:g} s, as are {len(long)} clips in all. "
            "Training leaves them out: cut them up with `speech-da align`, or raise data.max_seconds."
        )
    return found


def _check_audio(found: Findings) -> None:
    by_file = defaultdict(list)
    for index, u in enumerate(found.rows):
        by_file[Path(u.audio_filepath).absolute()].append(index)
    firsts: dict[bytes, int] = {}
    seconds, distinct = dict[str, float](), defaultdict[str, list[int]](list)  # by file
    with progress_bar() as bar:
        results = in_threads(lambda indices: _listen([found.rows[index] for index in indices]), by_file.values())
        decoded = bar.track(results, len(by_file), description="Decoding")
        for heard, (path, indices) in zip(decoded, by_file.items(), strict=True):
            for index, (rate, digest, problem, file_seconds) in zip(indices, heard, strict=True):
                u = found.rows[index]
                if rate:
                    found.rates[u.accent or ""][rate] += 1
                if problem:
                    found.problems.append(u.placed(problem))
                if file_seconds:
                    seconds[str(path)] = file_seconds
                if digest and (first := firsts.setdefault(digest, index)) != index:
                    found.problems.append(_repeat(found, index, first, "is a duplicate of"))
                else:
                    distinct[str(path)].append(index)
    originals, places = find_copies(seconds), defaultdict[str, dict[str, int]](dict)  # a row of each split
    for file, indices in distinct.items():
        found.problems += _overlaps(found, indices)
        if file in originals:
            own, others = {split: n for n in indices if (split := found.splits[n])}, places[originals[file]]
            if apart := [(own[one], others[other]) for one in own for other in others if one != other]:
                found.problems.append(_repeat(found, *apart[0], "is from a copy of the recording of"))
            others |= own


def _listen(rows: Sequence[Utterance]) -> list[Heard]:
    """Decode the rows of one file."""
    path, has_parts = rows[0].audio_filepath, any(u.offset for u in rows)

    def listen(u: Utterance) -> Heard:
        try:
            check_bounds(u, audio, as_clip=bool(u.origin) and not (u.whole_file and u.text))  # or `align` can cut it
            digest, is_silent = _hear(file, u)
        except InputError as error:
            return Heard(audio.rate, problem=str(error))
        if u.whole_file and not has_parts and u.duration < audio.seconds - DURATION_SLACK_SECONDS:
            cause = f"{path}: holds {audio.seconds:.2f} s, but the row's duration is {u.duration:.2f} s."
            return Heard(audio.rate, problem=f'{cause} Correct it, or add "offset": 0 if only the start is meant.')
        if is_silent:  # nothing is wrong with silence whose transcript says so
            problem = f"{path}: is silent. Remove the row, or check its times and channel."
            return Heard(audio.rate, problem=None if u.text == "" else problem)
        return Heard(audio.rate, digest, file_seconds=audio.seconds)

    try:
        audio = measure(path)
        with open_audio(path) as file:
            return list(map(listen, rows))
    except InputError as error:
        return [Heard(problem=str(error))] * len(rows)


def _hear(file: Reader, row: Utterance) -> tuple[bytes, bool]:
    """A digest of the row's samples, and whether they are silent. A recording is never held whole."""
    digest, lowest, highest = hashlib.sha1(usedforsecurity=False), np.inf, -np.inf
    for samples in sample_blocks(file, row):
        digest.update(samples.data)
        lowest, highest = min(lowest, samples.min()), max(highest, samples.max())
    return digest.digest(), bool(highest - lowest < 2 * _SILENCE)


def _overlaps(found: Findings, indices: Sequence[int]) -> Iterator[str]:
    """Parts of one file that share some of its sound, in different splits."""
    playing: dict[tuple[str | None, int | None], int] = {}  # the row that ends last, by split and channel

    def end(index: int) -> float:
        return found.rows[index].offset + found.rows[index].duration

    for index in sorted(indices, key=lambda index: found.rows[index].offset):
        u, split = found.rows[index], found.splits[index]
        for (other_split, channel), other in playing.items():
            apart = split and other_split and split != other_split
            same_sound = channel == u.channel or None in (channel, u.channel)
            if apart and same_sound and min(end(other), end(index)) - u.offset > _OVERLAP_SECONDS:
                yield _repeat(found, index, other, "overlaps")
                break
        playing[split, u.channel] = max(index, playing.get((split, u.channel), index), key=end)


def _unspoken(rows: Sequence[Utterance]) -> Iterator[str]:
    if typed := [u for u in rows if u.typed]:
        speakers = (turn.speaker for turns in turns_by_row([u.typed for u in typed]).values() for turn in turns)
        names = ", ".join(name for name, _ in Counter(filter(None, speakers)).most_common(8))
        yield (
            f"{typed[0].origin}: its text holds speakers' names{f' ({names})' * bool(names)}, time stamps or headings, "
            f"as in {len(typed)} rows in all. They are not scored or trained on. If one was said, remove its colon."
        )


def _repeat(found: Findings, index: int, first: int, relation: str) -> str:
    u, splits = found.rows[index], (found.splits[first], found.splits[index])
    leak = f", so it is shared between {splits[0]} and {splits[1]}" if all(splits) and splits[0] != splits[1] else ""
    other = found.rows[first].origin or found.rows[first].audio_filepath
    return u.placed(f"{u.audio_filepath}: its audio {relation} {other}{leak}. Keep one.")


def _check_text(found: Findings, frame_ms: int) -> None:
    vocabulary = Vocabulary()
    for u, split in zip(found.rows, found.splits, strict=True):
        if u.text is None:
            if split in ("dev", "test"):
                found.warnings.append(
                    f"{u.origin}: has no transcript, so it cannot be scored. Add one or remove the row."
                )
            continue
        labels = vocabulary.encode(u.text)
        frames = round(u.duration * SAMPLE_RATE) // (frame_ms * SAMPLE_RATE // 1000) + 1
        needed = len(labels) + sum(left == right for left, right in pairwise(labels))
        if frames < needed:
            found.problems.append(
                f"{u.origin}: the transcript is too long for CTC: it needs {needed} frames, and {u.duration:.2f} s "
                f"gives {frames} of {frame_ms} ms. Check that the text and the times belong to this audio."
            )
        if unknown := vocabulary.unknown_characters([u.text]):
            found.warnings.append(
                f"{u.origin}: has characters outside the vocabulary ({', '.join(map(repr, list(unknown)[:10]))}), "
                "which training ignores."
            )


def _rate_shortcuts(rates: dict[str, Counter[int]]) -> Iterator[str]:
    """One message for all the accents that differ from some other."""

    def gap(one: Counter[int], other: Counter[int]) -> float:
        return sum(abs(one[rate] / one.total() - other[rate] / other.total()) for rate in one | other) / 2

    differing = {a for pair in combinations(rates, 2) if gap(rates[pair[0]], rates[pair[1]]) > _RATE_GAP for a in pair}
    if differing:
        described = "; ".join(f"{accent} {describe_rates(rates[accent])}" for accent in sorted(differing))
        yield (
            f"Sample rates differ between accents ({described}). A discriminator can take the bandwidth as a "
            "shortcut instead of the accent. Convert all audio to the lowest rate, or to 16000 Hz if none is lower."
        )


def describe_rates(rates: Counter[int]) -> str:
    if len(rates) == 1:
        return f"{next(iter(rates))} Hz"
    return ", ".join(f"{rate} Hz x{count}" for rate, count in rates.most_common()) or "-"
