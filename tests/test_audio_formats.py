"""Audio that libsndfile cannot read, or would cut short."""

import socket

import av
import numpy as np
import pytest
import soundfile
from media import encode, sweep

from speech_da.audio.clips import audio_seconds, check_audio, read_audio
from speech_da.audio.listings import read_listings
from speech_da.errors import InputError
from speech_da.manifest import Utterance

RATE = 16000


def assert_is_sweep(samples, at, within=0.0):
    """`samples` are the sweep from `at` seconds on, give or take `within` seconds."""
    first, slack = round(at * RATE), round(within * RATE)
    around = sweep(RATE, 8)[first - slack : first + slack + len(samples)]
    best = np.correlate(around, samples).argmax()
    assert np.corrcoef(around[best : best + len(samples)], samples)[0, 1] > 0.95


@pytest.mark.parametrize(
    ("suffix", "codec", "within"),
    [
        ("m4a", "aac", 0),
        ("mov", "pcm_s16le", 0),
        ("mp3", "libmp3lame", 0.034),  # PyAV 19 writes a header that leaves out 529 samples of the delay
        ("mkv", "flac", 0.001),
        ("webm", "libopus", 0.001),
        ("wma", "wmav2", 0.07),
    ],
)
def test_a_part_of_a_channel_is_the_sound_that_was_encoded(tmp_path, suffix, codec, within):
    path = encode(tmp_path / f"-a: b.{suffix}", np.stack([np.zeros(5 * RATE), sweep(RATE, 5)], axis=1), RATE, codec)
    assert audio_seconds(path) == pytest.approx(5, abs=0.07)
    assert list(check_audio([Utterance(str(path), 1.0, offset=4.0)])) == [str(path)]
    for offset in (1, 3.5):  # by decoding from the start, and by seeking
        part = read_audio(path, offset, 0.5, channel=1)
        assert len(part) == RATE / 2
        assert_is_sweep(part, offset, within)
    path.write_text("not audio")
    with pytest.raises(InputError, match="cannot be decoded"):
        read_audio(path)


@pytest.mark.parametrize(("suffix", "codec"), [("m4a", "aac"), ("mp3", "libmp3lame"), ("webm", "libopus")])
def test_tags_that_are_not_utf8_change_nothing(tmp_path, suffix, codec):
    clean = encode(tmp_path / f"a.{suffix}", sweep(RATE), RATE, codec, title="déjà")
    content = clean.read_bytes()
    assert "déjà".encode() in content
    (tagged := tmp_path / f"b.{suffix}").write_bytes(content.replace("déjà".encode(), "déjà  ".encode("latin-1")))
    np.testing.assert_array_equal(read_audio(tagged), read_audio(clean))


def test_an_mp3_gives_the_samples_that_libsndfile_does(tmp_path):
    soundfile.write(path := tmp_path / "a.mp3", sweep(RATE, 5), RATE)
    reference = soundfile.read(path)[0]
    np.testing.assert_allclose(read_audio(path), reference, atol=1e-5)
    np.testing.assert_allclose(read_audio(path, 4, 1), reference[4 * RATE :], atol=1e-5)


@pytest.mark.parametrize(
    ("first", "second", "is_refused"),
    [
        ("xx......", ".....xx.", True),
        ("........", "x.......", True),
        ("xx...xx.", ".xx...x.", False),
        ("x.", "..", False),
    ],
)
def test_sound_that_only_a_later_track_has_is_not_dropped(tmp_path, first, second, is_refused):
    with av.open(path := tmp_path / "call.mka", "w") as out:
        tracks = [out.add_stream("pcm_f32le", RATE, layout="mono") for _ in range(2)]
        for time, marks in enumerate(zip(first, second, strict=True)):
            for track, mark in zip(tracks, marks, strict=True):
                samples = sweep(RATE, 1) * (1 if mark == "x" else 0.001)
                frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
                frame.rate, frame.pts = RATE, time * RATE
                out.mux(track.encode(frame))
    if is_refused:
        with pytest.raises(InputError, match="track 2 has sound that the first lacks"):
            audio_seconds(path)
    else:
        assert audio_seconds(path) == len(first)


def test_telephone_formats(tmp_path):
    soundfile.write(gsm := tmp_path / "a.wav", sweep(8000, 4), 8000, "GSM610")
    assert audio_seconds(gsm) == pytest.approx(4, abs=0.05)
    assert_is_sweep(read_audio(gsm, 2.5, 0.5), 2.5)
    (amr := tmp_path / "a.amr").write_bytes(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 100)  # frames of 20 ms
    assert audio_seconds(amr) == 2
    (raw := tmp_path / "a.ul").write_bytes(bytes(range(256)) * 40)
    with pytest.raises(InputError, match="no header"):
        audio_seconds(raw)


@pytest.mark.parametrize(
    ("suffix", "codec", "second_rate"),
    [("mp3", "libmp3lame", RATE), ("mp3", "libmp3lame", 44100), ("opus", "libopus", RATE), ("flac", "flac", RATE)],
)
def test_joined_files_are_read_to_the_end(tmp_path, suffix, codec, second_rate):
    one = encode(tmp_path / f"1.{suffix}", np.zeros(2 * RATE), RATE, codec)
    other = encode(tmp_path / f"2.{suffix}", sweep(second_rate), second_rate, codec)
    (path := tmp_path / f"a.{suffix}").write_bytes(one.read_bytes() + other.read_bytes())
    assert audio_seconds(path) == pytest.approx(5, abs=0.2) == len(read_audio(path)) / RATE
    assert check_audio([Utterance(str(path), 5)])
    assert_is_sweep(read_audio(path, 4, 0.25), 2, within=0.2)


def test_an_mp3_without_a_length_is_read_whole(tmp_path):
    samples = np.concatenate([np.random.default_rng(0).normal(0, 0.2, 44100), np.zeros(44100 * 4)])
    for name, order in (("loud.mp3", 1), ("quiet.mp3", -1)):
        soundfile.write(path := tmp_path / name, samples[::order], 44100)
        content = path.read_bytes()
        path.write_bytes(content[content.index(b"\xff\xfb", content.index(b"Xing") + 200) :])  # from the second frame
        assert audio_seconds(path) == pytest.approx(5, abs=0.1) == len(read_audio(path)) / RATE
        assert check_audio([Utterance(str(path), 5)])


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "a.wav", sweep(RATE), RATE)
    return tmp_path / "a.wav"


@pytest.mark.parametrize("size", [0, 1000, 2 * RATE, 0xFFFFFFFF])
def test_a_wav_is_read_whole_whatever_size_it_states(wav, size):
    content, reference = wav.read_bytes(), soundfile.read(wav, dtype="float32")[0]
    riff, data = (min(each, 0xFFFFFFFF).to_bytes(4, "little") for each in (36 + size, size))
    wav.write_bytes(b"RIFF" + riff + content[8:40] + data + content[44:])
    assert audio_seconds(wav) == 3 and check_audio([Utterance(str(wav), 3)])
    np.testing.assert_array_equal(read_audio(wav), reference)
    np.testing.assert_array_equal(read_audio(wav, 2.5, 0.5), reference[-RATE // 2 :])


@pytest.mark.parametrize("start", [b"LIST\xe8\x03\0\0", b"ID3\3\0\0\0\0"])
def test_tags_after_a_wavs_samples_are_not_audio(wav, start):
    wav.write_bytes(wav.read_bytes() + start + bytes(1000))
    assert audio_seconds(wav) == 3


def test_joined_wavs_are_refused_and_not_cut(wav):
    wav.write_bytes(2 * wav.read_bytes())
    with pytest.raises(InputError, match="joined end to end"):
        audio_seconds(wav)


@pytest.mark.parametrize(("suffix", "codec"), [("webm", "libopus"), ("mkv", "flac"), ("m4a", "aac")])
def test_a_half_copied_file_is_refused(tmp_path, suffix, codec):
    path = encode(tmp_path / f"a.{suffix}", sweep(RATE), RATE, codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        audio_seconds(path)


@pytest.mark.parametrize("suffix", ["mkv", "mp4"])
def test_a_picture_that_outlasts_its_sound_is_no_damage(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", sweep(RATE, 1), RATE, "aac", picture_seconds=4)
    assert audio_seconds(path) == pytest.approx(1, abs=0.15)


def test_a_recording_of_25_hours_is_refused(tmp_path):
    short = encode(tmp_path / "short.m4a", sweep(8000, 1), 8000, "aac")
    with av.open(short) as source, av.open(tmp_path / "a.m4a", "w") as out:
        stream = out.add_stream_from_template(source.streams.audio[0])
        for number, packet in zip(range(6), source.demux(), strict=False):
            packet.stream, packet.pts, packet.dts = stream, *[number * 5 * 3600 * 8000] * 2
            out.mux(packet)
    with pytest.raises(InputError, match="over the limit of 24 hours"):
        audio_seconds(tmp_path / "a.m4a")


@pytest.mark.parametrize("suffix", ["m3u8", "mp4"])
def test_a_playlist_opens_no_other_file_and_no_address(tmp_path, suffix):
    encode(tmp_path / "b.aac", sweep(RATE), RATE, "aac", "adts")
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/b.aac"
        for text in ("ffconcat version 1.0\nfile b.aac\n", *map(playlist.format, (tmp_path / "b.aac", address))):
            (tmp_path / f"a.{suffix}").write_text(text)
            with pytest.raises(InputError, match="cannot be decoded"):
                audio_seconds(tmp_path / f"a.{suffix}")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_folders_audio_is_found_under_any_name_and_the_rest_is_named(tmp_path, caplog):
    encode(tmp_path / "a.MOV", sweep(RATE, 1), RATE, "pcm_s16le", "mov")
    encode(tmp_path / "voicemail 0412", sweep(RATE, 2), RATE, "flac", "matroska")
    others = [f"{number}.xyz" for number in range(15)]
    for name in (*others, "notes.txt", "broken.wma"):
        (tmp_path / name).write_text("not audio")
    [listing] = read_listings(tmp_path)
    assert [(row.audio_filepath, row.duration) for row in listing.rows] == [
        (str(tmp_path / "a.MOV"), 1),
        (str(tmp_path / "voicemail 0412"), 2),
    ]
    assert len(listing.problems) == 1 and "broken.wma" in listing.problems[0]
    assert "(16)" in caplog.text and all(f" {name}" in caplog.text for name in (*others, "notes.txt"))
