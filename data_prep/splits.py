"""Dealing clips into train, dev and test. The result depends on the seed, and not on the order of the rows."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from speech_da.data_prep.accents import OTHER, UNKNOWN
from speech_da.data_prep.clips import Clip
from speech_da.manifest import speaker_key
from speech_da.text import normalise

log = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")
_MANY_SHARED = 0.3  # the share of clips whose sentence another speaker also reads


class SplitPlan(NamedTuple):
    dev: float = 0.1
    test: float = 0.1
    seed: int = 0
    by: Literal["auto", "speaker", "clip"] = "auto"  # auto: by speaker, and by sentence if many are shared

    @property
    def held_out(self) -> dict[str, float]:
        return {split: share for split, share in (("test", self.test), ("dev", self.dev)) if share}


def assign_splits(
    clips: Sequence[Clip],
    plan: SplitPlan,
    settled: Mapping[tuple[str, str], str],
    shared_prompts: bool = False,
    recordings: Mapping[str, str] | None = None,
) -> None:
    """Keep the clips' own splits, and make those that they lack from train.

    `settled` holds the split of each accent and speaker that the prepared corpus has already, and `recordings` that of
    each of its recordings.
    """
    clips = [clip for clip in clips if not clip.unused]
    settled = {(accent, speaker_key(speaker)): split for (accent, speaker), split in settled.items()}
    own = {clip.split for clip in clips if clip.split}
    wanted = {split: share for split, share in plan.held_out.items() if split not in own}
    groups, recordings = _groups(clips, plan), recordings or {}

    free = defaultdict(list)
    for name in sorted(groups, key=lambda name: _lot(plan.seed, name)):
        group = groups[name]
        earlier = {settled.get((clip.accent, speaker_key(clip.speaker))) for clip in group if plan.by != "clip"}
        earlier = (earlier | {recordings.get(_recording(clip, plan) or "") for clip in group}) - {None}
        places = {clip.split for clip in group} | earlier
        place = next((split for split in SPLITS[::-1] if split in places), "train")
        for clip in group:
            clip.split = clip.split or place
        if place == "train" and not earlier:
            accents = Counter(clip.accent for clip in group)
            free[max(sorted(accents), key=accents.__getitem__)].append(group)
    in_train = Counter(clip.accent for clip in clips if clip.split == "train")
    for accent, candidates in free.items():
        _hold_out(candidates, wanted, keep_one=sum(map(len, candidates)) >= in_train[accent])

    if own and (made := [split for split in wanted if any(clip.split == split for clip in clips)]):
        log.info("Keeping the source's own split. It has no %s, so some of train goes there.", " or ".join(made))
    for clip in clips:
        if clip.text is None and clip.split in wanted:
            clip.unused = "untranscribed clips of dev and test speakers"
    _separate_recordings([clip for clip in clips if not clip.unused], plan, recordings)
    if not own and wanted and plan.by == "auto":
        _separate_sentences(
            [clip for clip in clips if clip.text and not clip.unused], wanted, plan.seed, shared_prompts
        )


def limit_hours(clips: Iterable[Clip], seed: int, max_hours: float | None, balance: bool) -> None:
    """Cut each accent's train split down, taking from its speakers in turn so that as many as possible stay."""
    by_accent = defaultdict(list)
    for clip in clips:
        if clip.split == "train" and not clip.unused:
            by_accent[clip.accent].append(clip)
    limits = [] if max_hours is None else [max_hours * 3600]
    if balance:  # a handful of unlabelled clips must not set the size of every accent
        limits += [_seconds(rows) for accent, rows in by_accent.items() if accent not in (OTHER, UNKNOWN)]
    if not limits:
        return
    limit = min(limits)
    for rows in by_accent.values():
        turns: Counter[str | None] = Counter()
        queue = []
        for clip in sorted(rows, key=lambda clip: _lot(seed, _clip_name(clip))):
            queue.append((turns[clip.speaker], clip))
            turns[clip.speaker] += 1
        kept = 0.0
        for _, clip in sorted(queue, key=lambda item: item[0]):
            if kept and kept + clip.duration > limit + 1e-6:
                clip.unused = "over the hours that --balance or --max-hours allows"
            else:
                kept += clip.duration


def _groups(clips: Iterable[Clip], plan: SplitPlan) -> dict[str, list[Clip]]:
    """A speaker whose clips are mostly copies joins their owner. A greeting that all have joins nobody."""
    groups, owners = defaultdict(list), defaultdict(set)
    for clip in clips:
        groups[name := _group(clip, plan)].append(clip)
        if clip.original:
            owners[clip.original].add(name)
    copiers = {name for name, own in groups.items() if 2 * sum(bool(clip.original) for clip in own) > len(own)}
    joined: dict[str, str] = {}

    def joined_to(name: str) -> str:
        while name in joined:
            name = joined[name]
        return name

    for _, names in sorted(owners.items()):
        first = joined_to(min(names - copiers or names))
        for other in sorted(set(map(joined_to, names & copiers)) - {first}):
            groups[first] += groups.pop(other)
            joined[other] = first
    return groups


def _recording(clip: Clip, plan: SplitPlan) -> str | None:
    """The recording whose split the clip must share, if any: one with copies, or one whose speakers are not named."""
    return clip.original or (None if clip.speaker or plan.by == "clip" else clip.audio)


def _separate_recordings(clips: Sequence[Clip], plan: SplitPlan, settled: Mapping[str, str]) -> None:
    """A recording that is still in two splits, as in a source's own, stays in the one that judges."""
    places = defaultdict(set)
    for clip in clips:
        if recording := _recording(clip, plan):
            places[recording].add(clip.split)
    owners = {name: settled.get(name) or next(s for s in SPLITS[::-1] if s in own) for name, own in places.items()}
    astray = [clip for clip in clips if owners.get(_recording(clip, plan) or "", clip.split) != clip.split]
    lost, total = (Counter(clip.split for clip in some) for some in (astray, clips))
    for clip in astray:
        if clip.original or lost[clip.split] < total[clip.split]:  # else there is no other recording for that split
            clip.unused = "their recording, or a copy of it, is in another split"


def _group(clip: Clip, plan: SplitPlan) -> str:
    """What stays together: a speaker's clips or, where nobody is named, a recording's."""
    return _clip_name(clip) if plan.by == "clip" else speaker_key(clip.speaker) or _file_name(clip)


def _file_name(clip: Clip) -> str:
    """Without the folders above its own, so that a corpus splits alike wherever it lies."""
    return "/".join((clip.original or clip.audio).replace("\\", "/").rsplit("/", 2)[1:])


def _clip_name(clip: Clip) -> str:
    return f"{_file_name(clip)} {clip.offset or 0} {clip.duration} {clip.channel} {clip.speaker}"


def _lot(seed: int, name: str) -> float:
    """A number in [0, 1) that only the seed and the name decide."""
    digest = hashlib.blake2b(f"{seed} {name}".encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def _seconds(clips: Iterable[Clip]) -> float:
    return round(sum(clip.duration for clip in clips), 6)


def _hold_out(groups: list[list[Clip]], shares: Mapping[str, float], keep_one: bool) -> None:
    """Move whole groups, in their order, while that brings a split nearer to its share of the transcribed hours."""
    sizes = {index: _seconds(clip for clip in group if clip.text is not None) for index, group in enumerate(groups)}
    total = sum(sizes.values())
    for position, (split, share) in enumerate(shares.items(), start=1):
        candidates = [index for index, size in sizes.items() if size]
        room = len(sizes) - keep_one
        chosen: list[int] = []
        missing = share * total
        for index in candidates:
            if sizes[index] < 2 * missing and len(chosen) < room - (len(shares) - position):
                chosen.append(index)
                missing -= sizes[index]
        if not chosen and room:  # each is too large, so take any but the one that holds most of the accent
            chosen = sorted(candidates, key=lambda index: sizes[index] > total / 2)[:1]
        for index in chosen:
            del sizes[index]
            for clip in groups[index]:
                clip.split = split


def _separate_sentences(clips: Sequence[Clip], shares: Mapping[str, float], seed: int, always: bool) -> None:
    """Give each shared sentence to one split, and set aside its readings by the speakers of the others.

    A sentence's split follows from its text, so two corpora with the same prompts agree.
    """
    readings = defaultdict(list)
    for clip in clips:
        readings[normalise(clip.text or "")].append(clip)
    shared = [text for text, read in readings.items() if always or len({c.speaker or c.audio for c in read}) > 1]
    if len(shared) <= len(shares) or sum(len(readings[text]) for text in shared) < _MANY_SHARED * len(clips):
        return
    lots = {text: _lot(seed, text) for text in shared}
    queue = sorted(shared, key=lots.__getitem__)
    owners = dict.fromkeys(shared, "train")
    start, bound = 0, 0.0
    for position, (split, share) in enumerate(shares.items()):
        bound += share
        end = min(max(sum(lot < bound for lot in lots.values()), start + 1), len(queue) - len(shares) + position)
        owners |= dict.fromkeys(queue[start:end], split)
        start = end
    for text, owner in owners.items():
        present = {clip.split for clip in readings[text]}
        if not always and owner not in present:  # nobody there reads it, so it costs nothing to keep it elsewhere
            owner = next(split for split in SPLITS[::-1] if split in present)
        for clip in readings[text]:
            if clip.split != owner:
                clip.unused = (
                    "their sentence belongs to another split than their speaker (--split-by speaker uses them)"
                )
