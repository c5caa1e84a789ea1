import numpy as np
import pytest
import soundfile
from media import sweep

from speech_da import InputError
from speech_da.audio.channels import warn_if_mixing_speakers
from speech_da.audio.clips import audio_files, audio_seconds, check_audio, read_audio, read_clip
from speech_da.manifest import Utterance


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 441 * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize(("rate", "suffix"), [(8000, "wav"), (16000, "flac"), (44100, "wav"), (48000, "flac")])
def test_a_part_at_any_rate_is_the_same_sound(tmp_path, rate, suffix):
    soundfile.write(tmp_path / f"a.{suffix}", tone(rate), rate)
    samples = read_audio(tmp_path / f"a.{suffix}", offset=0.25, duration=0.5)
    np.testing.assert_allclose(samples[200:-200], tone(16000)[4200:11800], atol=2e-3)


def test_no_channel_is_dropped(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([np.zeros(16000), tone(16000)], axis=1), 16000)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), tone(16000) / 2, atol=1e-4)


def test_a_row_reads_its_own_channel(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([np.zeros(16000), tone(16000)], axis=1), 16000)
    left, right, third = (Utterance(str(tmp_path / "a.wav"), 0.5, offset=0.25, channel=index) for index in range(3))
    assert not read_clip(left).any()
    np.testing.assert_allclose(read_clip(right), tone(16000)[4000:12000], atol=1e-4)
    for use in (read_clip, lambda row: check_audio([row])):
        with pytest.raises(InputError, match="has no channel 2"):
            use(third)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
def test_whole_files_pass_and_truncated_ones_are_named(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 4 * 22050), 22050)
    rows = [Utterance(str(path), 4.0, origin="m.jsonl:4")]
    assert check_audio(rows) == {str(path): 22050}
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=rf"m.jsonl:4: .*a.{suffix}"):
        check_audio(rows)


def test_every_bad_file_is_named_in_one_pass(tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "nan.wav", np.r_[np.nan, tone(16000)], 16000, subtype="FLOAT")
    soundfile.write(tmp_path / "short.wav", tone(16000, 0.2), 16000)
    causes = {"gone": "no such audio file", "text": "cannot be decoded", "nan": "not finite", "short": "holds 0.20 s"}
    with pytest.raises(InputError) as error:
        check_audio([Utterance(str(tmp_path / f"{name}.wav"), 1.0) for name in causes])
    for line, (name, cause) in zip(str(error.value).splitlines()[1:], causes.items(), strict=True):
        assert f"{name}.wav" in line and cause in line


@pytest.mark.parametrize(("samples", "cause"), [(0, "no samples"), (100 * 1801, "over the limit of 1800 s")])
def test_empty_and_overlong_files_are_refused(tmp_path, samples, cause):
    soundfile.write(tmp_path / "a.wav", np.zeros(samples), 100)
    with pytest.raises(InputError, match=cause):
        read_audio(tmp_path / "a.wav")


FORMATS = [
    *(("wav", "WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW", "ALAW")),
    ("flac", "FLAC", "PCM_24"),
    ("mp3", "MP3", "MPEG_LAYER_III"),
    ("ogg", "OGG", "VORBIS"),
    ("opus", "OGG", "OPUS"),
    ("sph", "NIST", "PCM_16"),
    ("sph", "NIST", "ULAW"),
    ("aiff", "AIFF", "PCM_16"),
    ("au", "AU", "PCM_16"),
    ("w64", "W64", "PCM_16"),
]


@pytest.mark.parametrize(("suffix", "container", "subtype"), FORMATS)
def test_each_format_gives_the_sound_and_shows_truncation(tmp_path, suffix, container, subtype):
    path = tmp_path / f"a.{suffix}"
    noise = np.random.default_rng(0).normal(0, 0.01, 24000 * 6)
    soundfile.write(path, sweep(24000, 6) + noise, 24000, format=container, subtype=subtype)
    assert audio_seconds(path) == pytest.approx(6, abs=0.01)
    assert np.corrcoef(read_audio(path, 1, 1), sweep(16000)[16000:32000])[0, 1] > 0.98
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        audio_seconds(path)


@pytest.mark.parametrize("gain", [-1, -0.5])
def test_an_inverted_channel_is_turned_back(tmp_path, gain):
    soundfile.write(tmp_path / "a.wav", np.stack([tone(16000), gain * tone(16000)], axis=1), 16000)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), (1 - gain) / 2 * tone(16000), atol=1e-4)
    assert not warn_if_mixing_speakers(tmp_path / "a.wav")


def test_two_speakers_and_a_faint_inverted_echo_are_mixed_as_they_are(tmp_path):
    for other in (sweep(16000, 1), -0.1 * tone(16000)):
        soundfile.write(tmp_path / "a.wav", np.stack([tone(16000), other], axis=1), 16000)
        np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), (tone(16000) + other) / 2, atol=1e-4)


def test_all_of_many_bad_files_are_named(tmp_path):
    with pytest.raises(InputError) as error:
        check_audio([Utterance(str(tmp_path / f"{number}.wav"), 1.0) for number in range(60)])
    assert all(f"/{number}.wav" in str(error.value) for number in range(60))


def test_a_large_corpus_is_sampled_but_no_missing_file_slips_through(tmp_path):
    for name, rate in (("us.wav", 16000), ("cn.wav", 8000)):
        soundfile.write(tmp_path / name, tone(rate), rate)
    rows = [Utterance(str(tmp_path / "us.wav"), 1.0, accent="US")] * 30_000
    rows.insert(7, Utterance(str(tmp_path / "cn.wav"), 1.0, accent="CN"))
    assert check_audio(rows) == {str(tmp_path / "us.wav"): 16000, str(tmp_path / "cn.wav"): 8000}
    rows.insert(11, Utterance(str(tmp_path / "gone.wav"), 1.0, accent="US", origin="m.jsonl:12"))
    with pytest.raises(InputError, match=r"m.jsonl:12: .*gone.wav: no such"):
        check_audio(rows)


def test_audio_is_found_through_links_but_not_in_hidden_places(tmp_path):
    for name in ("in/b.WAV", "in/._b.wav", "in/.trash/c.wav", "in/b.txt", "elsewhere/a.flac"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in" / "US").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in" / "loop").symlink_to(tmp_path / "in")
    assert audio_files(tmp_path / "in") == [tmp_path / "in/US/a.flac", tmp_path / "in/b.WAV"]
