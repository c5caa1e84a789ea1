"""Times are the file's own, and no sound is lost to a join or to a copy that stopped."""

import io
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from media import CODER, encode, sweep

from speech_da.audio.clips import audio_seconds, check_audio, read_audio
from speech_da.audio.clock import Clock, Piece
from speech_da.audio.files import glance_at
from speech_da.audio.identity import sound_id
from speech_da.audio.pipe import Pipe, open_pipe
from speech_da.errors import InputError
from speech_da.manifest import Utterance

RATE = 16000
FRAGMENTS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}


def beeps(times, seconds, rate=RATE):
    time = np.arange(round(seconds * rate)) / rate
    return 0.5 * np.sin(2 * np.pi * 500 * time) * sum((at <= time) & (time < at + 0.2) for at in times)


def onsets(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.25)
    return list(loud[np.diff(loud, prepend=-RATE) > RATE / 10] / RATE)


def assert_heard_at(path, times, seconds, within):
    """In the whole file, and in a clip around each, which is the same sound."""
    whole = read_audio(path)
    assert audio_seconds(path) == pytest.approx(len(whole) / RATE, abs=0.001)
    assert audio_seconds(path) == pytest.approx(seconds, abs=within + 0.13)  # a codec pads its last frame
    assert onsets(whole) == pytest.approx(times, abs=within)
    for time in onsets(whole):
        assert onsets(read_audio(path, time - 0.4, 0.8)) == pytest.approx([0.4], abs=0.003)
    assert check_audio([Utterance(str(path), 0.5, offset=audio_seconds(path) - 0.5)])


def retimed(path, samples, codec, new_time, picture_at=None, **options):
    """Each packet gets the timestamp `new_time(its own)`, or is lost if that is None."""
    with av.open(path, "w", container_options=options) as out:
        sound = out.add_stream(codec, RATE, CODER, layout="mono")
        if picture_at is not None:
            picture = out.add_stream(
                {".webm": "libvpx", ".flv": "flv"}.get(path.suffix, "mpeg2video"), 25, width=16, height=16
            )
            for number in range(25):
                frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
                frame.pts = 25 * picture_at + number
                out.mux(picture.encode(frame))
            out.mux(picture.encode(None))
        for start in [*range(0, len(samples), 320), None]:
            frame = None
            if start is not None:
                frame = av.AudioFrame.from_ndarray(samples[None, start : start + 320].astype(np.float32), "flt", "mono")
                frame.rate, frame.pts, frame.time_base = RATE, start, Fraction(1, RATE)
            for packet in sound.encode(frame):
                if (time := new_time(float(packet.pts * packet.time_base))) is not None:
                    packet.pts = packet.dts = round(time / packet.time_base)
                    out.mux(packet)
    return path


# A container that cannot state a codec's delay plays the sound later by that much.
CLOCKED = [
    ("mkv", "pcm_s16le", 0.002),
    ("webm", "libopus", 0.01),
    ("mp4", "aac", 0.01),
    ("ts", "aac", 0.07),
    ("flv", "aac", 0.07),
]


@pytest.mark.parametrize(("suffix", "codec", "within"), [*CLOCKED, ("opus", "libopus", 0.01)])
def test_lost_packets_shift_no_later_sound(tmp_path, caplog, suffix, codec, within):
    times = [0.5, 6, 15, 21, 23]
    options = {"ts": {"pes_payload_size": "0"}, "opus": {"page_duration": "20000"}}.get(suffix, {})
    path = retimed(
        tmp_path / f"a.{suffix}",
        beeps(times, 24),
        codec,
        lambda time: None if 2 < time < 4 or 19 < time < 19.3 else time,
        **options,
    )
    assert_heard_at(path, times, 24, within)
    assert not read_audio(path, 2.5, 1).any() and "heard as silence" in caplog.text


def test_a_pipe_keeps_its_clock(tmp_path):
    path = retimed(tmp_path / "a.webm", beeps([1, 5], 6), "libopus", lambda time: None if 2 < time < 4 else time)
    with open_pipe(Pipe(io.BytesIO(path.read_bytes())), "pipe", None) as audio:
        samples = np.concatenate(list(audio.pieces))[:: audio.rate // RATE, 0]
    assert onsets(samples) == pytest.approx([1, 5], abs=0.01)


@pytest.mark.parametrize(("suffix", "codec", "within"), CLOCKED)
@pytest.mark.parametrize(("picture_at", "late"), [(0, 2), (100, 12)])
def test_sound_that_starts_after_its_picture_is_late(tmp_path, caplog, suffix, codec, within, picture_at, late):
    path = retimed(tmp_path / f"a.{suffix}", beeps([1, 4], 5), codec, lambda time: time + picture_at + late, picture_at)
    assert_heard_at(path, [late + 1, late + 4], late + 5, within)
    assert not caplog.text
    if suffix == "mp4":
        assert glance_at(path).seconds == pytest.approx(late + 5, abs=0.13)


@pytest.mark.parametrize("start", [1.4, 50_000, 2**33 / 90_000 - 3])  # the last wraps round
def test_a_broadcast_counts_from_its_own_start(tmp_path, start):
    assert_heard_at(retimed(tmp_path / "a.ts", beeps([1, 5], 6), "aac", lambda time: time + start), [1, 5], 6, 0.07)


def test_jitter_changes_no_sample(tmp_path):
    random, samples = np.random.default_rng(0), beeps([1, 12, 17], 18)
    steady = retimed(tmp_path / "a.mkv", samples, "flac", lambda time: time)
    path = retimed(tmp_path / "b.mkv", samples, "flac", lambda time: time + random.uniform(0, 0.06) * (0 < time < 17.5))
    np.testing.assert_array_equal(read_audio(path), read_audio(steady))
    np.testing.assert_allclose(read_audio(path, 16.9, 0.5), samples[270_400:278_400], atol=1e-4)


@pytest.mark.parametrize("speed", [0.99, 1.01])
def test_a_clock_that_drifts_is_followed(tmp_path, speed):
    path = retimed(tmp_path / "a.mkv", beeps([1, 20, 29], 30), "pcm_s16le", lambda time: time * speed)
    assert onsets(read_audio(path)) == pytest.approx(np.multiply([1, 20, 29], speed), abs=0.035)
    assert onsets(read_audio(path, 29 * speed - 0.4, 0.8)) == pytest.approx([0.4], abs=0.035)


def test_a_jump_of_days_is_no_gap(tmp_path, caplog):
    path = retimed(tmp_path / "a.webm", beeps([1, 5], 6), "libopus", lambda time: time + 3e5 * (time > 3), live="1")
    assert_heard_at(path, [1, 5], 6, 0.01)
    assert "jumps by 300000 s" in caplog.text


def test_a_long_gap_takes_no_memory(tmp_path):
    path = retimed(tmp_path / "a.mkv", beeps([1, 5], 6), "flac", lambda time: time + 3000 * (time > 3))
    tracemalloc.start()
    try:
        assert audio_seconds(path) == pytest.approx(3006, abs=0.01)
        assert onsets(read_audio(path, 3004.5, 1)) == pytest.approx([0.5], abs=0.002)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", range(20))
def test_pieces_land_at_their_true_times_whatever_their_timestamps_do(seed):
    random, pieces, true, offset = np.random.default_rng(seed), [], 0.0, 1234.5
    for number in range(1000):
        error = random.uniform(-0.04, 0.04) if 80 < number % 100 < 95 else 0
        if number % 100 == 50:
            faults = [(random.uniform(0.05, 99), 0, 0), (0, -9, 0), (0, 1e6, 0), (0, 0, 500)]
            gap, jump, error = faults[random.integers(len(faults))]
            true, offset = true + gap, offset + jump
        pieces.append(Piece(true, 0.02, true + offset + error))
        true += 0.02
    clock = Clock()
    assert [clock.position for _ in clock.place(pieces)] == pytest.approx([piece.frame for piece in pieces], abs=1e-6)


JOINABLE = [
    ("m4a", "aac", None, {}),
    ("mp4", "aac", None, FRAGMENTS),
    ("webm", "libopus", None, {}),
    ("webm", "libopus", None, {"live": "1"}),
    ("mkv", "aac", None, {}),
    ("opus", "libopus", None, {}),
    ("mp3", "libmp3lame", None, {}),
    ("mp3", "libmp3lame", None, {"write_xing": "0"}),
    ("aac", "aac", "adts", {}),
    ("ts", "aac", None, {}),
    ("flv", "aac", None, {}),
    ("avi", "libmp3lame", None, {}),
    ("wma", "wmav2", None, {}),
]


@pytest.mark.parametrize(("suffix", "codec", "container", "options"), [*JOINABLE, ("flac", "flac", None, {})])
def test_joined_files_of_other_rates_and_channels_follow_each_other(tmp_path, suffix, codec, container, options):
    content, times, seconds = b"", [], 0.0
    for number, (rate, channels, length) in enumerate([(RATE, 1, 6), (48000, 2, 6), (RATE, 1, 6), (24000, 1, 3)]):
        samples = np.stack([beeps([2], length, rate)] * channels, axis=1).squeeze()
        part = encode(tmp_path / f"{number}.{suffix}", samples, rate, codec, container, **options)
        content, times = content + part.read_bytes(), [*times, seconds + onsets(read_audio(part))[0]]
        seconds += audio_seconds(part)
    (path := tmp_path / f"a.{suffix}").write_bytes(content)
    # Between MP3s, each header becomes a frame, and the encoder's delay is heard.
    assert_heard_at(path, times, seconds, 0.4 if suffix == "mp3" else 0.01)


def test_chained_vorbis_streams_keep_their_own_settings(tmp_path):
    for rate in (44100, 8000):
        soundfile.write(tmp_path / f"{rate}.ogg", beeps([1], 3, rate), rate)
    (path := tmp_path / "a.ogg").write_bytes(b"".join((tmp_path / f"{n}.ogg").read_bytes() for n in (44100, 8000)))
    assert_heard_at(path, [1, 4], 6, 0.01)


@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF", "AU", "CAF", "NIST"])
def test_joined_uncompressed_files_are_refused(tmp_path, container):
    soundfile.write(path := tmp_path / "a.wav", sweep(RATE, 1), RATE, format=container)
    assert audio_seconds(path) == 1
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(InputError, match="joined end to end"):
        audio_seconds(path)


@pytest.mark.parametrize(("suffix", "codec", "container", "options"), JOINABLE)
@pytest.mark.parametrize(("start", "end"), [(0.5, 1), (0.8, 1), (0.4, 0.6)])
def test_zeros_in_place_of_sound_are_refused(tmp_path, suffix, codec, container, options, start, end):
    samples = np.random.default_rng(0).normal(0, 0.1, 8 * RATE)
    path = encode(tmp_path / f"a.{suffix}", samples, RATE, codec, container, **options)
    content = np.fromfile(path, np.uint8)
    content[round(start * len(content)) : round(end * len(content))] = 0
    content.tofile(path)
    with pytest.raises(InputError, match=r"are zeros|truncated"):
        audio_seconds(path)


def test_padding_and_silence_are_no_damage(tmp_path):
    mp3 = encode(tmp_path / "a.mp3", beeps([1], 6), RATE, "libmp3lame").read_bytes()
    m4a = encode(tmp_path / "a.m4a", beeps([1], 6), RATE, "aac").read_bytes()
    tag = b"ID3\3\0\0\0\1\0\0" + bytes(2**14)
    for name, content, seconds in [
        ("padded.mp3", mp3 + bytes(2**14), 6),
        ("tagged.mp3", 2 * (tag + mp3[mp3.index(b"\xff\xf3") :]), 12),
        ("padded.m4a", m4a + b"\0\1\0\x08free" + bytes(2**16), 6),
    ]:
        (tmp_path / name).write_bytes(content)
        assert audio_seconds(tmp_path / name) == pytest.approx(seconds, abs=0.25)


def test_timestamps_are_no_part_of_a_sounds_id(tmp_path):
    steady = retimed(tmp_path / "a.mkv", sweep(RATE), "pcm_s16le", lambda time: time)
    gapped = retimed(tmp_path / "b.mkv", sweep(RATE), "pcm_s16le", lambda time: time + 2 * (time > 1))
    assert audio_seconds(gapped) == audio_seconds(steady) + 2
    assert sound_id(Utterance(str(gapped), 5)) == sound_id(Utterance(str(steady), 3))
