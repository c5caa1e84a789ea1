"""Audio in any container that FFmpeg reads, through PyAV. The only file that imports it."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from speech_da.audio.reader import DURATION_SLACK_SECONDS, Reader, Samples, truncated, undecodable
from speech_da.errors import InputError

log = logging.getLogger(__name__)

_STATE_THEIR_LENGTH = {"asf", "caf", "flac", "matroska", "mov"}  # of others, FFmpeg may guess it from the size
_RESTART_THEIR_CLOCK = {"flac", "ogg"}  # in each of several streams that were joined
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
# By default it listens for seconds before it gives the first frame. A WAV in a pipe cannot know its length.
_LIVE = {"analyzeduration": "100000", "max_probe_packets": "1", "ignore_length": "1"}
# Bare samples can pass for rarer formats.
_LIVE["format_whitelist"] = "aac,aiff,au,caf,flac,flv,matroska,mov,mp3,mpegts,nut,ogg,w64,wav"
# Tags need not be UTF-8. PyAV 19 accepts any, and no longer has this option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}


@contextmanager
def open_ffmpeg(path: Path, max_seconds: float, ignore_length: bool = False) -> Iterator["FFmpegReader"]:
    """With `ignore_length`, a WAV is read to its end, whatever its header says."""
    options = {"ignore_length": "1"} if ignore_length else {}
    with _container(path, options) as container:
        yield FFmpegReader(path, container, options, max_seconds)


@contextmanager
def open_live(pipe: Any, name: str) -> Iterator["FFmpegPipe"]:
    """`pipe` needs only a `read` that returns what has arrived."""
    with _opened(pipe, Path(name), _LIVE) as container:
        yield FFmpegPipe(Path(name), container, _LIVE, math.inf)


def stored_packets(path: Path) -> Iterator[bytes]:
    """The first sound track, not decoded, and without the file's tags."""
    with _container(path, {}) as container:
        yield from map(bytes, container.demux(audio=0))


@contextmanager
def _container(path: Path, options: dict[str, str]) -> Iterator[InputContainer]:
    with path.open("rb") as file, _opened(file, path, options) as container:
        yield container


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


def _is_readable(track: av.AudioStream) -> bool:
    return bool((codec := track.codec_context) and codec.rate and codec.channels)


class FFmpegReader(Reader):
    """The first audio track. Where its rate or channels change on the way, they are converted back."""

    decodes_quickly = seeks_exactly = False

    def __init__(self, path: Path, container: InputContainer, options: dict[str, str], max_seconds: float) -> None:
        tracks = container.streams.audio
        if not tracks or not _is_readable(tracks[0]):
            raise undecodable(path, "FFmpeg cannot read its sound" if tracks else "it has no sound track")
        if _HEADERLESS.fullmatch(container.format.name):
            raise undecodable(path, "it has no header to give its sample rate")
        stream, codec = tracks[0], tracks[0].codec_context
        self._unread: list[InputContainer] = [container]
        self._options, self._layout = options, codec.layout
        self._format = container.format.name.partition(",")[0]
        self._lost_seconds = 0.0
        own = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0
        stated = own or (container.duration or 0) / av.time_base
        # An MP3's length is no guess if the file is too small for it.
        self._is_stated = self._format in _STATE_THEIR_LENGTH or (
            self._format == "mp3" and stated * (codec.bit_rate or 0) / 8 > (container.size or math.inf)
        )
        super().__init__(path, codec.rate, codec.channels, round(stated * codec.rate), max_seconds)
        if self._is_stated:
            self._require_within_limit(self.frames)

    def count_frames(self) -> int:
        end = seconds = self._lost_seconds = 0.0
        with self._from_the_start() as container:
            stream, *others = container.streams.audio
            further = [number for number, track in enumerate(others, start=1) if _is_readable(track)]
            # A length that is the whole file's may be that of its picture.
            for packet in container.demux(stream) if stream.duration else container.demux():
                if packet.pts is not None and packet.time_base:
                    end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream is stream:
                    seconds += sum(frame.samples / frame.rate for frame in self._decoded([packet]))
                    self._require_within_limit(seconds * self.samplerate)
        if self._is_stated and max(end, seconds) < self.frames / self.samplerate - DURATION_SLACK_SECONDS:
            raise truncated(self.path, seconds)
        if self._lost_seconds > seconds / 2:
            raise undecodable(self.path, "most of it is not valid")
        if self._lost_seconds > DURATION_SLACK_SECONDS:
            log.warning("%s: %.1f s of it are damaged, and are heard as silence.", self.path, self._lost_seconds)
        if further:
            self._require_nothing_unheard(further[:_MOST_FURTHER_TRACKS])
        if others:
            log.warning("%s: has %d sound tracks, and only the first is heard.", self.path, 1 + len(others))
        return round(seconds * self.samplerate)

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
            for block in self._as_arrays(self._decoded(container.demux(audio=track)), self.samplerate // 4):
                second, position = position // self.samplerate, position + len(block)
                peaks[second] = max(peaks[second], np.abs(block).max(initial=0))
                self._require_within_limit(position)
        floor = max(_SILENT_PEAK, _QUIET_SHARE * max(peaks.values(), default=0))
        return {second for second, peak in peaks.items() if peak > floor}

    def _blocks(self, first: int, count: int) -> Iterator[Samples]:
        with self._frames_near(first / self.samplerate) as (seconds, frames):
            position, end = round(seconds * self.samplerate), first + count
            for block in self._as_arrays(frames, min(_BLOCK_FRAMES, end - position)):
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
            with _container(self.path, self._options) as container:
                yield container

    @contextmanager
    def _frames_near(self, seconds: float) -> Iterator[tuple[float, Iterable[av.AudioFrame]]]:
        """The frames from some time that is no later than `seconds`, with that time."""
        if seconds > 2 * _WARM_UP_SECONDS and self._format not in _RESTART_THEIR_CLOCK:
            with self._from_the_start() as container:
                if (found := self._seek(container, seconds - _WARM_UP_SECONDS)) and 0 <= found[0] <= seconds:
                    yield found
                    return
        with self._from_the_start() as container:
            yield 0.0, self._decoded(container.demux(audio=0))

    def _seek(self, container: InputContainer, seconds: float) -> tuple[float, Iterable[av.AudioFrame]] | None:
        stream = container.streams.audio[0]
        with suppress(av.FFmpegError, StopIteration):
            origin = next(self._decoded(container.demux(stream))).time
            if origin is not None and stream.time_base:
                container.seek(int((origin + seconds) / stream.time_base), stream=stream)
                frames = self._decoded(container.demux(stream))
                next(frames)  # some decoders shorten their first frame without moving its time
                if (frame := next(frames)).time is not None:
                    return frame.time - origin, chain([frame], frames)
        return None

    def _decoded(self, packets: Iterable[av.Packet]) -> Iterator[av.AudioFrame]:
        """A bad packet, such as the tag between two joined MP3s, becomes silence so that later times hold."""
        for packet in packets:
            try:
                yield from packet.decode()
            except av.FFmpegError:
                seconds = float((packet.duration or 0) * (packet.time_base or 0))
                self._lost_seconds += seconds
                if samples := round(min(seconds, 1) * self.samplerate):
                    silence = av.AudioFrame("flt", self._layout, samples)
                    silence.planes[0].update(bytes(silence.planes[0].buffer_size))
                    silence.rate = self.samplerate
                    yield silence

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


class FFmpegPipe(FFmpegReader):
    def as_it_arrives(self) -> Iterator[Samples]:
        """`[frames, channels]` after `[frames, channels]`, once."""
        frames = 0
        with self._from_the_start() as container:
            for block in self._as_arrays(self._decoded(container.demux(audio=0)), self.samplerate // 20):
                frames += len(block)
                yield block
        if not frames or self._lost_seconds > frames / self.samplerate / 2:  # as of an MP4 with its index last
            raise undecodable(self.path, "most of it is not valid")
