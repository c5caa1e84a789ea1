"""What is checked about rows before they are scored, and what is said about them afterwards."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from speech_da.audio.clips import audio_seconds, check_audio
from speech_da.audio.files import DURATION_SLACK_SECONDS
from speech_da.audio.identity import clip_id
from speech_da.errors import InputError, bullet_list
from speech_da.evaluation.summary import is_too_short
from speech_da.manifest import Utterance, require_transcripts
from speech_da.text import describe_characters
from speech_da.text.scoring import Score

log = logging.getLogger(__name__)


def check_rows(utterances: Sequence[Utterance]) -> None:
    """All that can be wrong without a model."""
    require_transcripts(utterances, "scoring")
    check_audio(utterances, as_clips=False)
    _warn_if_rows_stop_early(utterances)


def warn_about(utterances: Sequence[Utterance], scores: Sequence[Score], unknown: Counter[str], is_ctc: bool) -> None:
    if unknown:
        log.warning("In the references, %s. They count as errors.", describe_characters(unknown))
    if not any(score.words for score in scores):
        log.warning(
            "Every reference is empty, so there is no error rate; the model wrote %d words. If the clips hold speech, "
            'put it in each row\'s "text".',
            sum(score.word_errors for score in scores),
        )
    if too_short := [u.name for u, score in zip(utterances, scores, strict=True) if is_ctc and is_too_short(u, score)]:
        log.warning(
            "%d clips are too short for their transcripts. They count in WER and CER, but have no CTC loss:%s",
            len(too_short),
            bullet_list(too_short),
        )
    first: dict[str, Utterance] = {}
    if repeats := [
        f"{u.name} repeats {was.name}" for u in utterances if (was := first.setdefault(clip_id(u), u)) is not u
    ]:
        log.warning(
            "%d rows repeat another row's audio, and only the first counts:%s", len(repeats), bullet_list(repeats)
        )


def _warn_if_rows_stop_early(utterances: Sequence[Utterance]) -> None:
    """Names the rows that claim to be a whole file and are not. A file that several rows share was cut on purpose."""
    in_parts = {u.audio_filepath for u in utterances if u.offset}
    short = []
    for u in utterances:
        if u.whole_file and u.audio_filepath not in in_parts:
            with suppress(InputError):  # damage past the row's end does not stop it being scored
                if (seconds := audio_seconds(u.audio_filepath)) > u.duration + DURATION_SLACK_SECONDS:
                    short.append(f"{u.name}: the duration is {u.duration:.2f} s, but the file holds {seconds:.2f} s")
    if short:
        log.warning(
            '%d rows end before their files do, so only their start is heard. Correct "duration", or add "offset": 0 '
            "if only the start is meant:%s",
            len(short),
            bullet_list(short),
        )
