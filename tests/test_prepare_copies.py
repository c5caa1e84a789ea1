"""One recording is never in two splits, under whatever names it comes."""

import shutil
from pathlib import Path

import pytest
import soundfile
from support import columns, write_files, write_noise, write_rows

from speech_da.data_prep import copies


def splits_by_stem(rows):
    places = {}
    for row in rows:
        places.setdefault(Path(row["audio_filepath"]).stem, set()).add(row["split"])
    return places


def write_calls(folder, count, seconds=0.2):
    for n in range(count):
        write_noise(folder / f"{n}.wav", seconds)
    return write_files(folder, {f"{n}.txt": f"text {n}" for n in range(count)})


@pytest.mark.parametrize("options", [[], ["--split-by", "clip"], ["--layout", "speaker", "--split-by", "speaker"]])
def test_copies_share_a_split(prepare, tmp_path, options):
    for path in write_calls(tmp_path / "in", 10).glob("*.wav"):
        for name in ("one", "two"):  # as other speakers, and in another format
            folder = write_files(tmp_path / "in" / f"{name}{path.stem}", {f"{path.stem}.txt": f"text {path.stem}"})
            soundfile.write(folder / f"{path.stem}.flac", soundfile.read(path, dtype="int16")[0], 16000)
    places = splits_by_stem(prepare("folder", tmp_path / "in", "--accent", "X", "--split", "40/30/30", *options))
    assert len(places) == 10 and {tuple(splits) for splits in places.values()} == {("train",), ("dev",), ("test",)}


def test_a_later_sources_copies_follow_the_first(prepare, tmp_path):
    first = splits_by_stem(prepare("folder", write_calls(tmp_path / "a", 10), "--split", "40/30/30"))
    rows = prepare("folder", shutil.copytree(tmp_path / "a", tmp_path / "b"), "--seed", "1")
    assert len(rows) == 20 and splits_by_stem(rows) == first


def test_a_sources_own_split_loses_what_its_test_shares(prepare, tmp_path):
    folder = write_calls(tmp_path / "in", 3, seconds=2)
    shutil.copy(folder / "0.wav", folder / "copy.wav")
    rows = ["0.wav,0,1,train", "copy.wav,1,2,test", "1.wav,0,1,train", "1.wav,1,2,test", "2.wav,0,1,train"]
    write_files(folder, {"t.csv": "\n".join(["audio,start,end,split,text", *(f"{row},{row[:4]}" for row in rows)])})
    places = splits_by_stem(prepare("table", folder / "t.csv", "--split", "80/20"))
    assert places == {"copy": {"test"}, "1": {"test"}, "2": {"train"}}
    write_files(folder, {"one.csv": "audio,start,end,split,text\n1.wav,0,1,train,a\n1.wav,1,2,test,b"})
    alone = prepare("table", folder / "one.csv", "--split", "80/20", out=tmp_path / "alone")
    assert splits_by_stem(alone) == {"1": {"train", "test"}}


def test_check_names_parts_of_copies_in_two_splits(cli, tmp_path):
    shutil.copy(write_noise(tmp_path / "a.wav", 4), tmp_path / "b.wav")
    write_noise(tmp_path / "c.wav", 4)
    for split, names, offset in (("train", "a", 0), ("test", "cb", 1)):
        rows = [{"audio_filepath": f"{name}.wav", "offset": offset, "duration": 2, "text": split} for name in names]
        write_rows(tmp_path / f"{split}.jsonl", rows)
    status, out, err = cli("check", tmp_path / "train.jsonl", tmp_path / "test.jsonl")
    assert status == 2 and "Problems: 1." in err
    assert "test.jsonl:2: " in out and "copy of the recording of" in out and "between train and test" in out


def test_only_files_that_may_be_copies_are_read_whole(tmp_path, monkeypatch):
    paths = [str(write_noise(tmp_path / f"{n}.wav")) for n in range(3)]
    paths.append(str(shutil.copy(paths[1], tmp_path / "copy.wav")))
    read, sound_id = [], copies.sound_id
    monkeypatch.setattr(copies, "sound_id", lambda row: read.append(row.audio_filepath) or sound_id(row))
    assert copies.find_copies(dict.fromkeys(paths, 1.0)) == {paths[1]: paths[1], paths[3]: paths[1]}
    assert sorted(read) == [paths[1], paths[3]]


def test_bare_audio_does_not_replace_a_persons_transcript(prepare, tmp_path):
    for name in "ab":
        write_noise(tmp_path / "in" / f"{name}.wav")
    prepare("table", write_files(tmp_path, {"t.csv": "audio,text\nin/a.wav,typed"}) / "t.csv")
    assert columns(prepare("folder", tmp_path / "in"), "text") == [("typed",), (None,)]
