import numpy as np
import pytest
import soundfile

from speech_da import InputError
from speech_da.audio import check_audio, read_audio, read_clip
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
