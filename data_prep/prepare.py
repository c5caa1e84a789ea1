"""From a source to its rows in a prepared corpus: read, name the accents, filter, measure, split and write."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from speech_da.audio.files import measure
from speech_da.data_prep.accents import OTHER, UNKNOWN, assign_accents, folder_name
from speech_da.data_prep.clips import Archive, Clip, Corpus, Reading
from speech_da.data_prep.copies import find_copies
from speech_da.data_prep.measuring import Channels, measure_clips
from speech_da.data_prep.overlap import shared_sentences, shared_speakers
from speech_da.data_prep.prepared import RECORD, UNUSED, PreparedCorpus
from speech_da.data_prep.readers import CORPORA
from speech_da.data_prep.splits import SplitPlan, assign_splits, limit_hours
from speech_da.errors import InputError, bullet_list
from speech_da.files import locked_folder
from speech_da.manifest import Utterance
from speech_da.typed import sole_speaker, spoken, turns_by_row

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """The command's options of the same names."""

    accent: str | None = None
    accent_map: Mapping[str, str] = field(default_factory=dict)
    only: Sequence[str] = ()
    min_age: float | None = None
    min_seconds: float | None = None
    max_seconds: float | None = None
    channels: Channels | None = None
    skip_bad: bool = False
    plan: SplitPlan = field(default_factory=SplitPlan)
    resplit: bool = False
    balance: bool = False
    max_hours: float | None = None


def prepare(
    kind: str, source: Path, reading: Reading, settings: Settings, archives: Mapping[str, Archive]
) -> dict[Path, list[Utterance]]:
    """Add `source` to the folder `reading.out`. Returns every manifest there, with its rows."""
    corpus = CORPORA[kind]
    if reading.out.is_file():
        raise InputError(f"--out {reading.out} is a file. Give a folder.")
    busy = f"Another `prepare` is writing to {reading.out}. Run this one when it has finished."
    with locked_folder(reading.out, ".prepare.lock", busy):  # or each would write without the other's rows
        for part, archive in archives.items():
            from speech_da.data_prep.download import download  # pooch is slow to import

            download(archive, source / part)
        prepared = PreparedCorpus(reading.out, kind, source)
        clips = list(corpus.read(source, reading))
        _keep_only_speech(clips)
        if settings.resplit:
            _forget_splits(clips)
        unmapped = assign_accents(clips, corpus, settings.accent_map, settings.accent, prepared.accents)
        clips = measure_clips(_chosen(clips, settings), settings.channels, reading)
        _report_problems(source, reading.problems, corpus, settings.skip_bad, any_good=bool(clips))
        clips = _within_seconds(clips, settings)

        clips = prepared.admit(clips)
        there = prepared.manifests().items()
        settled = {(u.accent or "", u.speaker): path.stem for path, rows in there for u in rows if u.speaker}
        assign_splits(clips, settings.plan, settled, corpus.shared_prompts, _known_recordings(clips, prepared))
        limit_hours(clips, settings.plan.seed, settings.max_hours, settings.balance)
        details = {"split": settings.plan._asdict(), "unmapped_labels": dict(unmapped), "left_out": reading.problems}
        prepared.write(clips, details)

    manifests = prepared.manifests()
    _report_clips(clips, unmapped, settings, reading.out)
    _report_splits(manifests, {clip.accent for clip in clips}, settings.plan)
    return manifests


def _keep_only_speech(clips: Sequence[Clip]) -> None:
    marked = turns_by_row([clip.text for clip in clips])
    for index, clip in enumerate(clips):
        if index in marked:
            clip.text, clip.speaker = spoken(marked[index]), clip.speaker or sole_speaker(marked[index])
        elif clip.text:
            clip.text = " ".join(clip.text.split())
    if marked:
        log.info("%d transcripts hold names, time stamps or headings, which are left out.", len(marked))


def _known_recordings(clips: Sequence[Clip], prepared: PreparedCorpus) -> dict[str, str]:
    """Marks the clips whose file has a copy. Returns the split of each recording that the corpus has already."""
    manifests = prepared.manifests().items()
    there = {os.path.normpath(u.audio_filepath): (u, path.stem) for path, rows in manifests for u in rows}
    seconds = {audio: u.duration for audio, (u, _) in there.items()}
    for audio in (audio for audio, (u, _) in there.items() if not u.whole_file):
        with suppress(InputError):
            seconds[audio] = measure(audio).seconds
    originals = find_copies(seconds | {clip.audio: clip.file_seconds for clip in clips})
    for clip in clips:
        clip.original = originals.get(clip.audio)
    return {originals.get(audio, audio): split for audio, (_, split) in there.items()}


def _forget_splits(clips: Sequence[Clip]) -> None:
    for clip in clips:
        clip.split = None
        if clip.text is not None:
            clip.unused = None


def _chosen(clips: list[Clip], settings: Settings) -> list[Clip]:
    """The filters that need no audio, which come first because reading audio is the slow step."""
    if clips and settings.only:
        accents, wanted = {clip.accent for clip in clips}, {folder_name(name).casefold() for name in settings.only}
        if absent := sorted(wanted - {accent.casefold() for accent in accents}):
            raise InputError(
                f"--only: no clip has the accent {absent[0]!r}. Choose from {', '.join(sorted(accents))}, "
                "or map labels to it with --accent-map."
            )
        clips = _filtered(clips, [clip for clip in clips if clip.accent.casefold() in wanted], "--only")
    if clips and settings.min_age is not None:
        if (ageless := sum(clip.age is None for clip in clips)) == len(clips):
            raise InputError("--min-age: this source gives no ages. Leave the option out.")
        if ageless:
            log.warning("%d clips give no age, and are kept.", ageless)
        clips = _filtered(clips, [c for c in clips if c.age is None or c.age >= settings.min_age], "--min-age")
    return clips


def _within_seconds(clips: list[Clip], settings: Settings) -> list[Clip]:
    shortest, longest = settings.min_seconds or 0, settings.max_seconds
    kept = [clip for clip in clips if shortest <= clip.duration and (longest is None or clip.duration <= longest)]
    return _filtered(clips, kept, "--min-seconds or --max-seconds")


def _filtered(clips: list[Clip], kept: list[Clip], option: str) -> list[Clip]:
    if not kept:
        raise InputError(f"{option} leaves none of the {len(clips)} clips. Loosen it.")
    if len(kept) < len(clips):
        log.info("%s keeps %d of %d clips.", option, len(kept), len(clips))
    return kept


def _report_problems(source: Path, problems: list[str], corpus: Corpus, skip_bad: bool, any_good: bool) -> None:
    """Users can mend their own data, so it is refused. The public corpora come with a few bad files."""
    if not any_good and not problems:
        raise InputError(f"{source}: lists no clips. Check that it is the right file or folder.")
    if not any_good:
        hint = " If the audio lies elsewhere, pass --audio-root DIR." if "audio_root" in corpus.options else ""
        missing = any("no such audio" in problem for problem in problems)
        raise InputError(
            f"No clip can be used, so nothing was written.{hint if missing else ''}{bullet_list(problems, None)}"
        )
    if problems and not (skip_bad or corpus.homepage):
        raise InputError(
            f"Nothing was written. Mend these rows ({len(problems)}), or leave them out with --skip-bad:"
            f"{bullet_list(problems, None)}"
        )
    if problems:
        log.warning("Leaving out these rows (%d; %s lists all):%s", len(problems), RECORD, bullet_list(problems, 50))


def _report_clips(clips: Sequence[Clip], unmapped: Counter[str], settings: Settings, out: Path) -> None:
    accents = Counter(clip.accent for clip in clips)
    if accents[UNKNOWN]:
        log.info("%d clips have no accent, and are in %s/. --accent gives them one.", accents[UNKNOWN], UNKNOWN)
    if accents[OTHER] and unmapped:
        labels = ", ".join(f"{label!r} x{count}" for label, count in unmapped.most_common(8))
        log.info("%d clips are in %s/: %s. %s lists all, for --accent-map.", accents[OTHER], OTHER, labels, RECORD)
    for reason, count in Counter(clip.unused for clip in clips if clip.unused).items():
        log.info("%d clips are in no split, but in %s: %s.", count, out / UNUSED, reason)
    if untranscribed := sum(clip.text is None and not clip.unused for clip in clips):
        log.info("%d clips have no transcript. They can be a target's audio, but not a source's.", untranscribed)
    if by_model := sum(bool(clip.model_labelled) for clip in clips):
        log.info("%d transcripts are as a model wrote them, and are marked model-labelled.", by_model)
    if empty := [clip for clip in clips if clip.text == ""]:
        log.warning(
            "%d transcripts are empty, which means that nothing is said. The first: %s.", len(empty), empty[0].origin
        )
    if settings.plan.by != "clip" and (nameless := sum(clip.speaker is None and not clip.unused for clip in clips)):
        log.warning("%d clips name no speaker, so one voice may be in several splits.", nameless)


def _report_splits(manifests: Mapping[Path, Sequence[Utterance]], accents: set[str], plan: SplitPlan) -> None:
    by_split: dict[str, list[Utterance]] = defaultdict(list)
    lacking = []
    for path, rows in manifests.items():
        by_split[path.stem] += rows
    for accent in sorted(accents - {OTHER, UNKNOWN} or accents):
        own = {path.stem: rows for path, rows in manifests.items() if path.parent.name == accent}
        absent = [split for split in ("train", *reversed(plan.held_out)) if split not in own]
        if absent and any(u.text is not None for rows in own.values() for u in rows):
            lacking.append(f"{accent} has no {' or '.join(absent)}")
    if lacking:
        log.warning(
            "%s. It takes three transcribed speakers to fill three splits: add more, ignore the source's own split "
            "with --resplit, or let a speaker be in several with --split-by clip.",
            "; ".join(lacking),
        )
    if speakers := shared_speakers(by_split):
        log.warning("Speakers in several splits (%d):%s", len(speakers), bullet_list(speakers, limit=3))
    for message in shared_sentences(by_split):
        log.warning("%s", message)
