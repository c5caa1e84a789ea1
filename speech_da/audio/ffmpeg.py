"""Audio in any container that FFmpeg reads, through PyAV. The only file that imports it."""

import logging
import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain, dropwhile, groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer

from speech_da.audio.clock import LONGEST_GAP_SECONDS, TOLERANCE_SECONDS, Clock, Piece
from speech_da.audio.layout import longest_zeros, overruns_header
from speech_da.audio.reader import DURATION_SLACK_SECONDS, Reader, Samples, too_long, truncated, undecodable
from speech_da.audio.versions import until_it_changes
from speech_da.audio.window import Window
from speech_da.errors import InputError

log = logging.getLogger(__name__)

_STATE_THEIR_LENGTH = {"asf", "caf", "flac", "matroska", "mov"}  # of others, FFmpeg may guess it from the size
# For the others FFmpeg makes timestamps up, and gets them wrong once the rate changes.
_HAVE_A_CLOCK = {"asf", "avi", "flv", "matroska", "mov", "mpeg", "mpegts", "nut", "ogg", "rm", "wtv"}
_ROUNDING_SECONDS = 0.0015  # Matroska counts in milliseconds
_LANDMARK_SECONDS = 5.0
_ZEROS_ARE_SOUND = ("pcm_", "adpcm_", "g72", "gsm", "dsd_")
_HEADERLESS = re.compile(r"alaw|mulaw|vidc|[suf]\d+([bl]e)?")  # for which FFmpeg assumes a rate
_WARM_UP_SECONDS = 1.0  # a decoder needs the packets before the one that is wanted
_BLOCK_FRAMES = 2**16
_MOST_FURTHER_TRACKS, _UNHEARD_SHARE = 7, 0.1  # of a track's seconds with sound
_SILENT_PEAK, _QUIET_SHARE = 0.003, 0.03  # -50 dB of full scale, and -30 dB of a track's own peak
# Files in these formats name other files, addresses or programs.
_PLAYLISTS = """avisynth concat dash hls image2 imf lavfi mlv rtp rtsp sap sdp vapoursynth vobsub
webm_dash_manifest""".split()  # noqa: SIM905
# FFmpeg gets an open file, no protocol with which to open another, and no format that would want one.
_CONFINED = {"protocol_whitelist": "none", "format_whitelist": ",".join(av.formats_available.difference(_PLAYLISTS))}
# The form of a track that starts late shows only then. What is read until then is held in memory.
_PATIENT = {"analyzeduration": str(600 * av.time_base), "probesize": str(2**27)}
# By default it listens for seconds before it gives the first frame. A WAV in a pipe cannot know its length.
_LIVE = {"analyzeduration": "100000", "max_probe_packets": "1", "ignore_length": "1"}
# Bare samples can pass for rarer formats.
_LIVE["format_whitelist"] = "aac,aiff,au,caf,flac,flv,matroska,mov,mp3,mpegts,nut,ogg,w64,wav"
# Tags need not be UTF-8. PyAV 19 accepts any, and no longer has this option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


Pieces = Iterator[Piece[av.AudioFrame]]


class _Source(NamedTuple):
    """A file, or some bytes of it that are a file in themselves."""

    path: Path
    part: range | None = None


class _Mark(NamedTuple):
    """Tells a packet from all others, and shows whether the decoder has missed a change of form."""

    byte: int
    pts: int | None
    rate: int
    channels: int


@dataclass
class _Survey:
    """What decoding a whole track shows. Times are in seconds."""

    clock: Clock
    landmarks: list[tuple[_Mark, Clock]] = field(default_factory=list)
    heard: float = 0.0
    lost: float = 0.0
    last_time: float = 0.0  # of any track
    first_byte: int | None = None

    def count(self, piece: Piece[av.AudioFrame]) -> Piece[av.AudioFrame]:
        if piece.frame is None:
            self.lost += piece.seconds
        else:
            self.heard += piece.seconds
        return piece


@contextmanager
def open_ffmpeg(path: Path, max_seconds: float, parts: tuple[range, ...] = ()) -> Iterator[Reader]:
    """`parts` are the bytes of each file that was joined into this one."""
    with _reader(_Source(path, parts[0] if parts else None), max_seconds) as first:
        yield JoinedReader(first, parts, max_seconds) if parts else first


@contextmanager
def open_live(pipe: Any, name: str) -> Iterator["FFmpegPipe"]:
    """`pipe` needs only a `read` that returns what has arrived."""
    with _opened(pipe, Path(name), _LIVE) as container:
        yield FFmpegPipe(_Source(Path(name)), container, math.inf)


def stored_packets(path: Path) -> Iterator[bytes]:
    """The first sound track, not decoded, and without the file's tags. Stored ids rest on these very bytes."""
    with _container(_Source(path), past_header=False) as container:
        yield from map(bytes, container.demux(audio=0))


@until_it_changes(2**16)
def has_gaps(path: Path) -> bool:
    """Whether timestamps and sound have drifted apart by the file's end. A file that FFmpeg cannot read has none."""
    with suppress(InputError), _reader(_Source(path), math.inf) as file:
        return sum(file.steps()) > TOLERANCE_SECONDS
    return False


@until_it_changes(2**16)
def _is_steady(path: Path, part: range | None) -> bool:
    """Whether each packet starts where the one before it ends. This takes no decoding."""
    with _reader(_Source(path, part), math.inf) as file:
        total = 0.0
        for step in file.steps():
            # Durations are rounded down, so only a sum that is negative shows drift.
            if abs(step) > _ROUNDING_SECONDS or (total := total + step) < -_ROUNDING_SECONDS:
                return False
    return True


@until_it_changes(1024)
def _landmarks(path: Path, part: range | None, max_seconds: float) -> list[tuple[_Mark, Clock]]:
    with _reader(_Source(path, part), max_seconds) as file:
        return file.survey().landmarks


@until_it_changes(1024)
def _seconds_of_each(path: Path, parts: tuple[range, ...], max_seconds: float) -> list[float]:
    seconds, total = [], 0.0
    for part in parts:
        with _reader(_Source(path, part), max_seconds) as file:
            seconds.append(file.count_frames() / file.samplerate)
        if (total := total + seconds[-1]) > max_seconds:
            raise too_long(path, max_seconds)
    return seconds


@contextmanager
def _reader(source: _Source, max_seconds: float, like: "FFmpegReader | None" = None) -> Iterator["FFmpegReader"]:
    with _container(source) as container:
        yield FFmpegReader(source, container, max_seconds, like)


@contextmanager
def _container(source: _Source, past_header: bool = True) -> Iterator[InputContainer]:
    path, part = source
    options = {"ignore_length": "1"} if past_header and overruns_header(path) else {}
    for patience in ({}, _PATIENT):
        with (
            path.open("rb") as file,
            _opened(Window(file, part) if part else file, path, options | patience) as container,
        ):
            if patience or any(map(_is_readable, container.streams.audio[:1])):
                yield container
                return


@contextmanager
def _opened(file: Any, path: Path, options: dict[str, str]) -> Iterator[InputContainer]:
    try:
        container = av.open(file, "r", container_options=_CONFINED | options, **_ANY_TAGS)
    except (av.FFmpegError, OSError) as error:  # OSError: a damaged header sent it to before the file's start
        raise undecodable(path, error.strerror) from None
    with container:
        try:
            yield container
        except av.FFmpegError as error:
            raise undecodable(path, error.strerror) from None


def _seconds(timestamp: int | None, stream: av.AudioStream) -> float | None:
    return None if timestamp is None or not stream.time_base else float(timestamp * stream.time_base)


def _is_readable(track: av.AudioStream) -> bool:
    return bool((codec := track.codec_context) and codec.rate and codec.channels)


class FFmpegReader(Reader):
    """The first audio track, on the file's clock. A rate or channels that change on the way are converted back."""

    decodes_quickly = seeks_exactly = False

    def __init__(
        self, source: _Source, container: InputContainer, max_seconds: float, like: "FFmpegReader | None" = None
    ) -> None:
        """With `like`, the sound is converted to that reader's rate and channels."""
        tracks = container.streams.audio
        if not tracks or not _is_readable(tracks[0]):
            raise undecodable(source.path, "FFmpeg cannot read its sound" if tracks else "it has no sound track")
        if _HEADERLESS.fullmatch(container.format.name):
            raise undecodable(source.path, "it has no header to give its sample rate")
        stream, codec = tracks[0], tracks[0].codec_context
        self._source, self._unread = source, [container]
        self._layout: av.AudioLayout = like._layout if like else codec.layout
        self._format = container.format.name.partition(",")[0]
        own = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0
        self._stated_seconds = stated = own or (container.duration or 0) / av.time_base
        # An MP3's length is no guess if the file is too small for it.
        self._is_stated = self._format in _STATE_THEIR_LENGTH or (
            self._format == "mp3" and stated * (codec.bit_rate or 0) / 8 > (container.size or math.inf)
        )
        # Players count from the start of the earliest track, which in a broadcast may be any time.
        start = container.start_time if len(container.streams) > 1 else None
        self._clock = Clock(
            None if start is None else start / av.time_base, max(LONGEST_GAP_SECONDS, self._is_stated * stated)
        )
        if own and (time := _seconds(stream.start_time, stream)) is not None:
            stated += time - self._clock.begin(time)
        rate, channels = (like.samplerate, like.channels) if like else (codec.rate, codec.channels)
        super().__init__(source.path, rate, channels, round(stated * rate), max_seconds)
        if self._is_stated:
            self._require_within_limit(self.frames)

    def count_frames(self) -> int:
        with self._from_the_start() as container:
            stream, *others = container.streams.audio
            further = [number for number, track in enumerate(others, start=1) if _is_readable(track)]
            # An MP4 in fragments states no count, and FFmpeg adds up the fragments that it finds.
            has_header = self._is_stated and self.frames > 0 and (self._format != "mov" or stream.frames > 0)
            is_compressed = not stream.codec_context.name.startswith(_ZEROS_ARE_SOUND)
            found = self._survey(container)
        seconds, missing = found.clock.position, found.lost + found.clock.filled
        if self._is_stated and max(found.last_time, seconds) < self._stated_seconds - DURATION_SLACK_SECONDS:
            raise truncated(self.path, seconds)
        if is_compressed and (missing > DURATION_SLACK_SECONDS or not has_header):
            self._require_no_zeros(found)
        if found.lost > found.heard:
            raise undecodable(self.path, "most of it is not valid")
        if missing > DURATION_SLACK_SECONDS:
            log.warning("%s: %.1f s of it are missing or damaged, and are heard as silence.", self.path, missing)
        if found.clock.skipped:
            log.warning("%s: its clock jumps by %.0f s, which later times leave out.", self.path, found.clock.skipped)
        if further:
            self._require_nothing_unheard(further[:_MOST_FURTHER_TRACKS])
        if others:
            log.warning("%s: has %d sound tracks, and only the first is heard.", self.path, 1 + len(others))
        return round(seconds * self.samplerate)

    def steps(self) -> Iterator[float]:
        """The seconds between the end of each packet and the timestamp of the next."""
        with self._from_the_start() as container:
            stream = container.streams.audio[0]
            tick, codec = float(stream.time_base or 0), stream.codec_context
            # A packet lasts until the next in an MP4, gap included, and in an MP3, where a new rate shows late.
            fixed = codec.frame_size / codec.rate if self._format in ("mov", "mp3") else 0
            timed = ((p.pts, p.duration or 0) for p in container.demux(stream) if p.pts is not None)
            for (pts, duration), (following, _) in pairwise(timed):
                yield (following - pts) * tick - (fixed or duration * tick)

    def survey(self) -> _Survey:
        with self._from_the_start() as container:
            return self._survey(container)

    def _survey(self, container: InputContainer) -> _Survey:
        found, stream, next_landmark = _Survey(replace(self._clock)), container.streams.audio[0], 0.0

        def packets() -> Iterator[av.Packet]:
            # A length that is the whole file's may be that of its picture.
            for packet in container.demux(stream) if stream.duration else container.demux():
                if packet.pts is not None and packet.time_base:
                    end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                    found.last_time = max(found.last_time, end)
                if packet.stream is stream:
                    if found.first_byte is None:
                        found.first_byte = packet.pos
                    yield packet

        for _, piece in found.clock.place(self._decoded(packets(), stream)):
            if isinstance(piece.mark, _Mark) and found.heard >= next_landmark:
                found.landmarks.append((piece.mark, replace(found.clock)))
                next_landmark = found.heard + _LANDMARK_SECONDS
            found.count(piece)
            self._require_within_limit((found.clock.position + piece.seconds) * self.samplerate)
        return found

    def _require_no_zeros(self, found: _Survey) -> None:
        """A copy or a download may reserve the whole size first. Decoders skip what it never filled in."""
        whole = self._source.part or range(self.path.stat().st_size)
        sound = whole[found.first_byte or 0 :]
        zeros = longest_zeros(self.path, sound)
        if len(zeros) * found.heard > DURATION_SLACK_SECONDS * (len(sound) - len(zeros)):
            raise InputError(
                f"{self.path}: is damaged: {len(zeros):,} bytes from byte {zeros.start:,} on are zeros, as when a copy "
                "stops early. Copy or download it again, or keep what is left with `ffmpeg -i INPUT rest.wav`."
            )

    def _require_nothing_unheard(self, further: list[int]) -> None:
        """A dub or a second encoding sounds when the first track does. The other side of a call does not."""
        heard = self._seconds_with_sound(0)
        near = {second + slack for second in heard for slack in (-1, 0, 1)}
        for number in further:
            if len((own := self._seconds_with_sound(number)) - near) > _UNHEARD_SHARE * len(own):
                raise InputError(
                    f"{self.path}: sound track {number + 1} has sound that the first lacks. Mix the tracks, as with "
                    f"`ffmpeg -i INPUT -filter_complex amix=inputs={further[-1] + 1} all.wav`, "
                    f"or take one, as with `ffmpeg -i INPUT -map 0:a:{number} one.wav`."
                )

    def _seconds_with_sound(self, track: int) -> set[int]:
        peaks, position = defaultdict[int, float](float), 0
        with self._from_the_start() as container:
            frames = self._frames(self._pieces(container, track), replace(self._clock))
            for block in self._as_arrays(frames, self.samplerate // 4):
                second, position = position // self.samplerate, position + len(block)
                peaks[second] = max(peaks[second], np.abs(block).max(initial=0))
                self._require_within_limit(position)
        floor = max(_SILENT_PEAK, _QUIET_SHARE * max(peaks.values(), default=0))
        return {second for second, peak in peaks.items() if peak > floor}

    def _blocks(self, first: int, count: int) -> Iterator[Samples]:
        with self._pieces_near(first / self.samplerate) as (pieces, clock):
            position, end = round(clock.position * self.samplerate), first + count
            for block in self._as_arrays(self._frames(pieces, clock), min(_BLOCK_FRAMES, end - position)):
                if len(wanted := block[max(0, first - position) : end - position]):
                    yield wanted
                if (position := position + len(block)) >= end:
                    return

    @contextmanager
    def _from_the_start(self) -> Iterator[InputContainer]:
        """Opening the file again is exact in every format, and seeking back is not."""
        if self._unread:
            yield self._unread.pop()
        else:
            with _container(self._source) as container:
                yield container

    @contextmanager
    def _pieces_near(self, seconds: float) -> Iterator[tuple[Pieces, Clock]]:
        """The pieces from some time that is no later than `seconds`, with the clock at that time."""
        if seconds > 2 * _WARM_UP_SECONDS:
            if self._has_true_timestamps():
                with self._from_the_start() as container:
                    found = self._seek(container, seconds - _WARM_UP_SECONDS)
                    if found and 0 <= found[1].position <= seconds:
                        yield found
                        return
            elif seconds > 2 * _LANDMARK_SECONDS:
                landmarks = _landmarks(*self._source, self._max_seconds)
                if (last := bisect_right(landmarks, seconds, key=lambda each: each[1].position) - 1) > 1:
                    (before, _), (mark, clock) = landmarks[last - 1 : last + 1]
                    for by_time in (True, False):  # a timestamp may occur twice
                        with self._from_the_start() as container:
                            if pieces := self._resume(container, before, mark, by_time):
                                yield pieces, replace(clock)
                                return
        with self._from_the_start() as container:
            yield self._pieces(container), replace(self._clock)

    def _has_true_timestamps(self) -> bool:
        if self._format in _HAVE_A_CLOCK or self._format == "mp3":
            return _is_steady(*self._source)
        return self._format != "aac"  # which has them at its first rate, whatever the rate becomes

    def _seek(self, container: InputContainer, seconds: float) -> tuple[Pieces, Clock] | None:
        """By timestamps alone."""
        stream = container.streams.audio[0]
        with suppress(av.FFmpegError, StopIteration):
            first = next(self._pieces(container)).frame
            if first and (time := _seconds(first.pts, stream)) is not None and stream.time_base:
                origin = self._clock.begin(time) if self._format in _HAVE_A_CLOCK else time
                container.seek(int((origin + seconds) / stream.time_base), stream=stream)
                pieces = self._pieces(container)
                next(pieces)  # some decoders shorten their first frame without moving its time
                if (piece := next(pieces)).frame and (time := _seconds(piece.frame.pts, stream)) is not None:
                    return chain([piece], pieces), replace(self._clock, origin=origin, position=time - origin)
        return None

    def _resume(self, container: InputContainer, before: _Mark, mark: _Mark, by_time: bool) -> Pieces | None:
        """The pieces from `mark` on. Those from `before` on warm the decoder up."""
        stream = container.streams.audio[0]
        with suppress(av.FFmpegError, StopIteration):
            if by_time and before.pts is not None and stream.time_base:
                container.seek(before.pts - int(_WARM_UP_SECONDS / stream.time_base), stream=stream)
            packets = dropwhile(lambda packet: (packet.pos or 0) < before.byte, container.demux(stream))
            if (packet := next(packets)).pos == before.byte:
                for piece in (pieces := self._decoded(chain([packet], packets), stream)):
                    if piece.mark == mark:
                        return chain([piece], pieces)
                    if isinstance(piece.mark, _Mark) and piece.mark.byte > mark.byte:
                        break
        return None

    def _pieces(self, container: InputContainer, track: int = 0) -> Pieces:
        stream = container.streams.audio[track]
        return self._decoded(container.demux(stream), stream)

    def _decoded(self, packets: Iterable[av.Packet], stream: av.AudioStream) -> Pieces:
        """A bad packet, such as the tag between two joined MP3s, keeps its length so that later times hold."""
        tick = float(stream.time_base or 0)
        has_clock = bool(tick) and self._format in _HAVE_A_CLOCK
        for packet in packets:
            try:
                frames: list[Any] = packet.decode()
            except av.FFmpegError:
                yield Piece(None, min(max((packet.duration or 0) * tick, 0), 1))
                continue
            byte = packet.pos
            for frame in frames:
                mark = None if byte is None else _Mark(byte, packet.pts, frame.rate, frame.layout.nb_channels)
                time = frame.pts * tick if has_clock and frame.pts is not None else None
                yield Piece(frame, frame.samples / frame.rate, time, mark)
                byte = None

    def _frames(self, pieces: Pieces, clock: Clock) -> Iterator[av.AudioFrame]:
        """With silence for gaps and bad packets, a second at a time."""
        for gap, piece in clock.place(pieces):
            if gap or piece.frame is None:
                end = clock.position + (piece.seconds if piece.frame is None else 0)
                samples = round(end * self.samplerate) - round((clock.position - gap) * self.samplerate)
                for left in range(samples, 0, -self.samplerate):
                    silence = av.AudioFrame("flt", self._layout, min(left, self.samplerate))
                    silence.planes[0].update(bytes(silence.planes[0].buffer_size))
                    silence.rate = self.samplerate
                    yield silence
            if piece.frame is not None:
                yield piece.frame

    def _as_arrays(self, frames: Iterable[av.AudioFrame], size: int) -> Iterator[Samples]:
        """Converts `size` samples at a time, since a frame at a time costs more than decoding does."""
        for _, alike in groupby(frames, lambda frame: (frame.rate, frame.layout.nb_channels, frame.format.name)):
            waiting, resampler = av.AudioFifo(), av.AudioResampler("flt", self._layout, self.samplerate)
            for frame in alike:
                frame.pts = None
                waiting.write(frame)
                if waiting.samples >= size:
                    yield from map(self._array, resampler.resample(waiting.read()))
            if waiting.samples:
                yield from map(self._array, resampler.resample(waiting.read()))
            yield from map(self._array, resampler.resample(None))

    def _array(self, frame: av.AudioFrame) -> Samples:
        return frame.to_ndarray().astype(np.float32).reshape(-1, self.channels)


class JoinedReader(Reader):
    """Files that were joined end to end. Read as one, the later ones get the first one's index or codec settings."""

    decodes_quickly = seeks_exactly = False

    def __init__(self, first: FFmpegReader, parts: tuple[range, ...], max_seconds: float) -> None:
        super().__init__(first.path, first.samplerate, first.channels, 0, max_seconds)
        self._first, self._parts = first, parts

    def count_frames(self) -> int:
        return sum(self._lengths())

    def _lengths(self) -> list[int]:
        return [round(each * self.samplerate) for each in _seconds_of_each(self.path, self._parts, self._max_seconds)]

    def _blocks(self, first: int, count: int) -> Iterator[Samples]:
        for part, length in zip(self._parts, self._lengths(), strict=True):
            if (wanted := min(count, length - first)) > 0:
                with _reader(_Source(self.path, part), self._max_seconds, self._first) as file:
                    yield from file.blocks(first / self.samplerate, wanted / self.samplerate)
                count -= wanted
            first = max(0, first - length)


class FFmpegPipe(FFmpegReader):
    def as_it_arrives(self) -> Iterator[Samples]:
        """`[frames, channels]` after `[frames, channels]`, once."""
        found = _Survey(replace(self._clock))
        with self._from_the_start() as container:
            frames = self._frames(map(found.count, self._pieces(container)), found.clock)
            yield from self._as_arrays(frames, self.samplerate // 20)
        if not found.heard or found.lost > found.heard:  # as of an MP4 with its index last
            raise undecodable(self.path, "most of it is not valid")
