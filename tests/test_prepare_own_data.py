"""Users' own folders, tables and toolkit files."""

import csv
import gzip
import io
import json
import os
import shlex
import sys
from datetime import time

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import columns, prepared_rows, write_files, write_noise, write_rows

from speech_da import InputError
from speech_da.data_prep import prepare as preparation
from speech_da.data_prep import prepared
from speech_da.data_prep.clips import Reading
from speech_da.data_prep.columns import seconds
from speech_da.data_prep.formats import table

KEYS = ("text", "speaker", "accent", "offset", "duration")
EXPECTED = [("Hello, there", "007", "CN", 0.5, 1.0), ('Say "no"', "Ann", "IN", 0.0, 0.25)]
CLEAN = 'audio,text,speaker,accent,start,end\na.wav,"Hello, there",007,CN,0.5,1.5\nb.wav,"Say ""no""",Ann,IN,0,0.25\n'


@pytest.fixture
def data(tmp_path):
    for name in "ab":
        write_noise(tmp_path / "data" / f"{name}.wav", 2)
    return tmp_path / "data"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Recordings, March\n\n" + CLEAN.replace("\nb", "\n,,,,,\n\nb") + "\n\n",
        CLEAN.replace(",CN", ", cn ").replace("a.wav", "a").replace("b.wav", ".\\b.wav"),
        "sep=;\nFile Name;TRANSCRIPT;Speaker ID;Dialect;Start (s);End (s)\n"
        'a.wav;Hello, there;007;CN;0,5;1,5\nb.wav;"Say ""no""";Ann;IN;0;0,25',
        "sentence\tpath\tspk\taccent\toffset\tduration\tnotes\n"
        'Hello, there\ta.wav\t007\tCN\t0:00.5\t1 s\nSay "no"\tb.wav\tAnn\tIN\t0\t.25\tquiet\n',
    ],
)
def test_tables_as_people_save_them(prepare, data, text):
    assert columns(prepare("table", write_files(data, {"t.csv": text}) / "t.csv"), *KEYS) == EXPECTED


def test_workbook_with_a_title_times_and_named_columns(prepare, data):
    workbook = openpyxl.Workbook()
    for row in (
        ["Recordings"],
        [],
        ["Take", "Said", "Speaker", "Accent", "Start", "End"],
        ["a.wav", "Hello, there", "007", "CN", time(0, 0, 0, 500_000), 1.5],
        ["b.wav", 'Say "no"', "Ann", "IN", 0, 0.25],
    ):
        workbook.active.append(row)
    workbook.save(data / "t.xlsx")
    rows = prepare("table", data / "t.xlsx", "--column", "audio=take", "--column", "text=Said")
    assert columns(rows, *KEYS) == EXPECTED


def test_a_workbooks_errors_and_escapes_never_become_text(prepare, refused, data):
    workbook = openpyxl.Workbook()
    for row in (["audio", "text", "notes"], ["a.wav", "one_x000D_\ntwo", "#N/A"], ["b.wav", "#DIV/0!"]):
        workbook.active.append(row)
    workbook.save(data / "t.xlsx")
    assert "t.xlsx[Sheet]:3: the text is #DIV/0!" in refused("table", data / "t.xlsx")
    assert columns(prepare("table", data / "t.xlsx", "--skip-bad"), "text") == [("one two",)]


@pytest.mark.parametrize(
    ("rows", "texts"),
    [
        ('a.wav\t"one\r\n\r\n""two"""\nb.wav\t"Hello," she said', ['one "two"', '"Hello," she said']),
        ('a.wav\t"Hello\nb.wav\tthere"', ['"Hello', 'there"']),
    ],
)
def test_a_quote_in_a_tsv_spans_lines_but_never_rows(prepare, data, rows, texts):
    write_files(data, {"t.tsv": f"audio\ttext\n{rows}\n"})
    assert [row["text"] for row in prepare("table", data / "t.tsv")] == texts


def test_whatever_is_not_read_is_named(cli, data, tmp_path):
    def messages(*arguments):
        status, _, err = cli("prepare", *arguments, "--out", tmp_path / arguments[0] / arguments[1].name)
        assert status == 0, err
        return err

    write_files(data, {"train.csv": CLEAN, "extra.csv": CLEAN})
    assert "extra.csv" in messages("table", data)

    workbook = openpyxl.Workbook()
    for sheet, header in ((workbook.active, "audio"), (workbook.create_sheet("April"), "take")):
        sheet.append([header])
        sheet.append(["a.wav"])
    workbook.save(data / "t.xlsx")
    assert "not reading the sheet 'April'" in messages("table", data / "t.xlsx")

    (data / "old").mkdir()
    write_rows(data / "train_manifest.json", [{"audio_filepath": "a.wav", "duration": 2, "text": "new"}])
    write_rows(data / "old" / "sample.jsonl", [{"audio_filepath": "../b.wav", "duration": 2, "text": "old"}])
    assert "sample.jsonl" in messages("nemo", data)
    assert [row["text"] for row in prepared_rows(tmp_path / "nemo" / "data")] == ["new"]


def test_hugging_face_audio_folder_keeps_its_splits(prepare, tmp_path):
    for split in ("train", "validation", "test"):
        write_noise(tmp_path / "hf" / split / "a.wav")
        write_files(tmp_path / "hf" / split, {"metadata.csv": f"file_name,transcription\na.wav,{split}\n"})
    rows = prepare("table", tmp_path / "hf", "--accent", "in")
    assert columns(rows, "text", "split", "accent") == [
        ("test", "test", "IN"),
        ("train", "train", "IN"),
        ("validation", "dev", "IN"),
    ]


@given(
    texts=st.lists(st.text("ab é中,;|\"'=", min_size=1).map(lambda text: " ".join(text.split())), min_size=1),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_survives_a_table(tmp_path_factory, texts, separator, quoting):
    written, folder = io.StringIO(), tmp_path_factory.mktemp("table")
    rows = [["path", "text", "speaker"], *([f"{n}.wav", text, "s"] for n, text in enumerate(texts))]
    csv.writer(written, delimiter=separator, quoting=quoting).writerows(rows)
    reading = Reading(folder)
    clips = list(table.read(write_files(folder, {"t.csv": written.getvalue()}) / "t.csv", reading))
    assert [clip.text or "" for clip in clips] == texts and not reading.problems


@given(st.integers(0, 10**7))
def test_clock_times_equal_seconds(hundredths):
    minutes, rest = divmod(hundredths, 6000)
    clock = f"{minutes // 60}:{minutes % 60:02}:{rest / 100:05.2f}"
    for spelled in (clock, clock.replace(".", ","), f"{hundredths / 100:.2f} s"):
        assert seconds(spelled, "it") == pytest.approx(hundredths / 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.wav,hello\n", "no header names the audio column"),
        ("audio,text\n", "lists no clips"),
        ("audio,text,sentence\na.wav,x,y\n", "--column text=NAME"),
        ("audio,text\na.wav,Hello, there\n", "t.csv:2: has 3 cells"),
        ('audio,text\na.wav,"Hello\nb.wav,there\n', "t.csv:2: a quotation mark"),
        ('audio,text\na.wav,"Hello\nb.wav,there"\n', "t.csv:2: a quotation mark"),
        ('audio,start,end\na.wav,0,"1,250"\n', "two readings"),
        ("audio,start,end\na.wav,1,0.5\n", "not after its start"),
        ("audio,start,end\na.wav,500,1500\n", "which are in seconds"),
        ("audio,start\na.wav,1e999\n", "which no recording reaches"),
        ("audio,text\na.wav,one\na.wav,two\n", "with another text"),
        *((f"audio,text\na.wav,{value}\n", f"t.csv:2: the text is {value}") for value in ("#N/A", "#NAME?", "#WERT!")),
        ("audio,speaker\na.wav,#REF!\n", "t.csv:2: the speaker is #REF!"),
        ("audio,split\na.wav,holdout\n", "Write train, dev or test"),
        ("audio\nhttps://example.org/a.wav\n", "is an address"),
        pytest.param("audio,text\na.wav," + "x" * 10**6, "t.csv:2: over 1,000,000 characters", id="long line"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(refused, data, text, message):
    assert message in refused("table", write_files(data, {"t.csv": text}) / "t.csv")


def test_all_bad_rows_are_named_and_may_be_skipped(prepare, refused, data):
    write_files(data, {"t.csv": "audio,text\ngone.wav,x\na.wav,kept\nbad.wav,y\n", "bad.wav": "not audio"})
    message = refused("table", data / "t.csv")
    assert "t.csv:2" in message and "t.csv:4" in message
    assert columns(prepare("table", data / "t.csv", "--skip-bad"), "text") == [("kept",)]


def test_folder_names_accents_and_speakers_and_leaves_audio_alone(prepare, tmp_path):
    source = tmp_path / "audio files"
    for name in ("cn/s1/a.WAV", "cn/s1/b.flac", "Scottish English/s1/wav/c.ogg", "d.wav", "cn/s1/._a.wav"):
        write_noise(source / name, rate=8000)
    write_files(source, {"cn/s1/A.TXT": "\ufeffTwo\r\nlines\r\n", "Scottish English/s1/wav/c.ogg.txt": "Aye"})
    before = {path: path.read_bytes() for path in source.rglob("*.*")}
    assert columns(prepare("folder", source), "accent", "speaker", "text", "duration") == [
        ("Scottish-English", "Scottish English/s1", "Aye", 1.0),
        ("CN", "cn/s1", "Two lines", 1.0),
        ("CN", "cn/s1", None, 1.0),
        ("unknown", None, None, 1.0),
    ]
    assert before == {path: path.read_bytes() for path in source.rglob("*.*")}
    assert {path.suffix for path in (tmp_path / "prepared").rglob("[!.]*.*")} == {".json", ".jsonl"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_what_a_folder_holds_besides_usable_audio_is_named(cli, data, tmp_path):
    (data / "b.wav").rename(data / os.fsdecode(b"caf\xe9.wav"))
    write_files(data, {"a.txt": "read", "lost.txt": "has no audio"})
    with pytest.raises(InputError, match="not valid UTF-8"):
        preparation.prepare("folder", data, Reading(tmp_path / "out"), preparation.Settings(), {})
    (data / os.fsdecode(b"caf\xe9.wav")).unlink()
    assert "beside them (1):\n  lost.txt" in cli("prepare", "folder", data, "--out", tmp_path / "out")[2]


@pytest.mark.parametrize(("how", "channels"), [("mix", [None]), ("split", [0, 1]), ("Right", [1]), ("0", [0])])
def test_stereo_is_mixed_split_or_picked(prepare, tmp_path, how, channels):
    source = write_noise(tmp_path / "calls" / "call.wav", channels=2).parent
    assert [row.get("channel") for row in prepare("folder", source, "--channels", how)] == channels


def test_kaldi_segments(prepare, data):
    files = {
        "wav.scp": "rec1 a.wav\r\nrec2\tb.wav\n\n",
        "segments": "u1 rec1 0.5 1.5\nu2 rec2 1.75 -1\n",
        "text": "u2 second  one\nu1\tfirst\n",
        "utt2spk": "u1 ann\nu2 bob\n",
        "spk2accent": "ann CN\nbob IN\n",
    }
    rows = prepare("kaldi", write_files(data / "test", files))
    assert columns(rows, *KEYS) == [("first", "ann", "CN", 0.5, 1.0), ("second one", "bob", "IN", 1.75, 0.25)]
    assert {row["split"] for row in rows} == {"test"}


@pytest.mark.parametrize("kind", ["kaldi", "lhotse"])
def test_a_command_runs_only_when_allowed(prepare, refused, data, kind):
    command = f"touch {shlex.quote(str(data / 'ran'))}; cat {shlex.quote(str(data / 'a.wav'))}"
    write_files(data, {"wav.scp": f"rec {command} |\n"})
    write_rows(
        data / "recordings.jsonl", [{"id": "r", "sources": [{"type": "command", "channels": [0], "source": command}]}]
    )
    assert "--allow-commands" in refused(kind, data, "--skip-bad") and not (data / "ran").exists()
    assert columns(prepare(kind, data, "--allow-commands"), "duration") == [(2.0,)]


def test_lhotse_times_are_within_the_cut_and_channels_within_the_file(prepare, data):
    write_noise(data / "stereo.wav", 3, channels=2)
    sources = [{"type": "file", "channels": [0], "source": "a.wav"}]
    sources += [{"type": "file", "channels": [1, 2], "source": "stereo.wav"}]
    recording = {"id": "r", "sources": sources}
    said = {"recording_id": "r", "start": 0.25, "duration": 1, "channel": 2, "text": "hi", "speaker": 7}
    cut = {"start": 1.5, "duration": 1.5, "recording": recording, "supervisions": [said]}
    for name, item in (("cuts", cut), ("recordings", recording), ("supervisions", said)):
        (data / f"{name}.jsonl.gz").write_bytes(gzip.compress(json.dumps(item).encode()))
    for name, offset in (("cuts", 1.75), ("supervisions", 0.25)):
        rows = prepare("lhotse", data / f"{name}.jsonl.gz", out=data / name)
        assert columns(rows, "offset", "duration", "channel", "text", "speaker") == [(offset, 1.0, 1, "hi", "7")]


def test_lhotse_transforms_are_refused_only_if_they_change_times(prepare, refused, data):
    def transformed(name, **kwargs):
        sources = [{"type": "file", "channels": [0], "source": "a.wav"}]
        recording = {"id": "r", "sources": sources, "transforms": [{"name": name, "kwargs": kwargs}]}
        write_rows(data / "cuts.jsonl", [{"start": 0.5, "duration": 1, "recording": recording}])
        return "lhotse", data / "cuts.jsonl"

    rows = prepare(*transformed("Resample", source_sampling_rate=16000, target_sampling_rate=8000))
    assert columns(rows, "offset", "duration") == [(0.5, 1.0)]
    assert "the transform Speed" in refused(*transformed("Speed", factor=1.1))


@pytest.mark.parametrize(("kind", "key"), [("nemo", "audio_filepath"), ("ba-dls", "key")])
def test_json_lines(prepare, data, kind, key):
    write_rows(data / "validation_corpus.json", [{key: "a.wav", "duration": 2.004, "text": "hi"}])
    assert columns(prepare(kind, data), "text", "duration", "split") == [("hi", 2.0, "dev")]


def test_an_interrupted_run_leaves_whole_files_and_repeats_safely(prepare, cli, corpus, tmp_path, monkeypatch):
    expected = prepare("nemo", corpus, out=tmp_path / "unbroken")
    assert len(expected) == len(prepared_rows(corpus))
    write, opened = prepared.write_atomically, []

    def fail_on_the_third(path):
        opened.append(path)
        if len(opened) == 3:
            raise OSError("disk full")
        return write(path)

    monkeypatch.setattr(prepared, "write_atomically", fail_on_the_third)
    assert cli("prepare", "nemo", corpus, "--out", tmp_path / "prepared")[0] == 2
    [manifest] = (tmp_path / "prepared").glob("*/*")
    assert manifest.read_text() == (tmp_path / "unbroken" / manifest.parent.name / manifest.name).read_text()
    assert prepare("nemo", corpus) == prepare("nemo", corpus) == expected
