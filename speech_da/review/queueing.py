"""From a user's audio to more rows of a review's queue: sample it, let the model hear it, and pick."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

from speech_da.adaptation.inputs import read_recordings
from speech_da.audio.channels import warn_if_rows_mix_speakers
from speech_da.audio.clips import check_audio
from speech_da.data_prep.formats.review import SAME_SPEAKER, SET_ASIDE, WORDS
from speech_da.data_prep.formats.review_audio import with_extra
from speech_da.decoding.doubt import doubt_of
from speech_da.decoding.words import timed_words
from speech_da.devices import parse_device
from speech_da.errors import InputError
from speech_da.inference import Recognizer
from speech_da.inference.transcriber import Transcriber
from speech_da.manifest import Utterance, seconds, speaker_of
from speech_da.models.learned import learned_by
from speech_da.models.whisper import is_whisper
from speech_da.review.picking import pick
from speech_da.review.request import Request
from speech_da.review.sampling import draw_sample
from speech_da.terminal import progress_bar
from speech_da.text.transcript import text_of

log = logging.getLogger(__name__)

_HEARD_FOR_EACH_PICKED = 5


def new_rows(
    request: Request, minutes: float, earlier: Sequence[Utterance], open_model: Callable[[], Transcriber]
) -> list[Utterance]:
    """In the order in which to review them. There is none if no speech is left that `earlier` queues lack."""
    parse_device(request.device)  # a mistyped one is refused before the audio is read
    if is_whisper(request.model):
        raise InputError(
            f"{request.model}: is Whisper, and picking needs a CTC model. Name the one that you will adapt."
        )
    recordings = read_recordings(request.audio, request.channel)
    if request.channel is None:
        warn_if_rows_mix_speakers(recordings)
    log.info("Finding speech in %s of audio.", _amount(recordings))
    listen = max(minutes, request.listen or _HEARD_FOR_EACH_PICKED * minutes)
    sample = draw_sample(recordings, earlier, learned_by(request.model), minutes, listen, request.vad)
    if not (clips := sample.set_aside + sample.to_hear):
        return []
    check_audio([clip for clip in clips if clip.origin])  # a folder's pieces have just been read
    log.info(
        "The model listens to %s, from %d speakers or recordings.%s",
        _amount(clips),
        len(set(map(speaker_of, clips))),
        " That is a seeded sample, and --listen MINUTES changes its size." * (seconds(sample.to_hear) >= 60 * listen),
    )
    model = open_model()
    assert isinstance(model, Recognizer)  # Whisper was refused above
    rows, doubts = hear(clips, model, request.model)
    count = len(sample.set_aside)
    set_aside = [
        with_extra(row, **{SET_ASIDE: True, SAME_SPEAKER: clip in sample.familiar})
        for clip, row in zip(sample.set_aside, rows, strict=False)
    ]
    picked = pick(rows[count:], doubts[count:], max(minutes - seconds(set_aside) / 60, minutes / 2))
    if not any(row.text for row in rows):
        return []
    log.info("Picked %s by the model's doubt, and set aside %s at random.", _amount(picked), _amount(set_aside))
    if not set_aside:
        log.info("No clip can be spared that the model has not learned from, so this round gives no WER.")
    return _interleaved(picked, set_aside)


def hear(clips: Sequence[Utterance], model: Recognizer, name: str) -> tuple[list[Utterance], list[float]]:
    """The clips with the text and timed words of the model called `name`, and its doubt of each."""
    vocabulary, heard = model.head.vocabulary, dict[int, tuple[Utterance, float]]()
    with progress_bar() as bar:
        task = bar.add_task("Listening", total=len(clips))
        for rows, _, encoded in model.encode(clips):
            assert encoded.log_probs is not None
            for n, padded, frames in zip(rows, encoded.log_probs.cpu(), encoded.lengths.tolist(), strict=True):
                clip, log_probs = clips[n], padded[:frames]
                words = list(timed_words(log_probs, vocabulary, model.search, 0.0, clip.duration / max(1, frames)))
                extra = {
                    key: value for key, value in (clip.extra or {}).items() if key not in (SET_ASIDE, SAME_SPEAKER)
                }
                extra[WORDS] = [[word.text, word.start, word.end, word.confidence] for word in words]
                row = replace(clip, text=text_of(words), model_labelled=name, extra=extra)
                heard[n] = row, doubt_of(log_probs, vocabulary.blank)
            bar.advance(task, len(rows))
    return [heard[n][0] for n in range(len(clips))], [heard[n][1] for n in range(len(clips))]


def _interleaved(*lists: Sequence[Utterance]) -> list[Utterance]:
    """Evenly, so that a person who stops early has done a like share of each."""
    places = [((n + 0.5) / len(rows), row) for rows in lists for n, row in enumerate(rows)]
    return [row for _, row in sorted(places, key=lambda place: place[0])]


def _amount(rows: Sequence[Utterance]) -> str:
    minutes = seconds(rows) / 60
    return f"{minutes / 60:.1f} hours" if minutes >= 120 else f"{minutes:.1f} minutes"
