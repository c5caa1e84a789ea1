"""Speakers' names, time stamps and headings are not words, wherever typed text comes in."""

from pathlib import Path

import pytest
from conftest import real_data
from hypothesis import given
from hypothesis import strategies as st
from support import columns, read_rows, write_files, write_noise, write_rows

from speech_da.decoding.lm_text import Sentences
from speech_da.manifest import read_manifest
from speech_da.text import normalise
from speech_da.typed import Turn, spoken, turns, turns_by_row

SAID = ["How is the knee?", "Worse since 10:30, I think.", "Note: no running.", "I take vitamin D: it helps."]
FORMS = """{name}: {said}
{name} : {said}
{name}:\t{said}
{name}:{said}
{name}\t{said}
{name} - {said}
{name}:|{said}
{name}|{said}
**{name}:** {said}
>> {name}: {said}
[00:0{n}] {name}: {said}
00:00:0{n} {name}: {said}
{name} [00:00:0{n}]: {said}
{name}: {said} #00:00:0{n}-4#
{name} (00:0{n}):|{said}
{name}: (00:0{n})|{said}
{name}  {n}:05|{said}
{name}|0:0{n}|{said}
{name} (she/her): {said}
[{name}] 14:02:0{n}|{said}
0:0:{n}.0 --> 0:0:{n}.90|{name}|{said}""".splitlines()
HEADERS = [
    "",
    "Knee clinic, visit 2\n",
    "# Visit 2\n\nDate: 3 May\nInterviewer: Ana Ruiz\nPatient: P07\n\n-----\n\n",
    "Visit 2\nMon, May 3, 2027 9:05AM \u2022 12:44\n\nSUMMARY KEYWORDS\nknee, running\n\nSPEAKERS\nAna, Ben\n\n",
    "Visit 2-Meeting Recording\nMay 3, 2027, 9:05AM\n12m 44s\n\nAna Ruiz started transcription\n\n",
]
PLAIN = [
    *SAID,
    "The ratio is 3:1.",
    "10:30 suits me",
    "10:30",
    "Tomorrow 10:30",
    "John 3:16 says so",
    "Beware: wet paint.",
    "He said: stay here.",
    "There are two ways. A: wait. B: go.",
    "Plan B: we walk.",
    "Doctor - it hurts: here.",
    "Star Wars: A New Hope was on (10:30).",
    "See https://example.org at 09:15:30",
    "Yes",
]


@pytest.mark.parametrize("form", FORMS)
def test_transcripts_as_typists_and_meeting_tools_write_them(form):
    for names in (["D", "P"], ["Speaker 1", "Speaker 2"], ["Dr. Ana Ruiz", "Okafor, Ben"], ["ZO\u00cb", "SPEAKER_01"]):
        expected = [Turn(names[n % 2], said) for n, said in enumerate(SAID)]
        typed = [form.format(name=name, said=said, n=n).replace("|", "\n") for n, (name, said) in enumerate(expected)]
        for header in HEADERS:
            for gap in ("\n", " \r\n\r\n"):
                assert turns(header + gap.join(typed) + "\n\nTranscribed by https://otter.ai\n") == expected


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("D: One.\nP:: Two.\np; Three\nfour.\nD Five.\nP. Six, no.", "D=One. P=Two. p=Three\nfour. D=Five. P=Six, no."),
        ("D: One? P: Two um D: Three.P: Four.", "D=One? P=Two um D=Three. P=Four."),
        ("D: one P: two", "D=one P=two"),
        ("Ana: One. Ben: Two.", "Ana=One. Ben=Two."),
        ("Ana: One.\nBen: Two.\nAna: Three.\nCy: Four.", "Ana=One. Ben=Two. Ana=Three. Cy=Four."),
        ("Come in.\nD: One.\n\nFAMILY HISTORY\n\nP: Two [inaudible].", "None=Come in. D=One. P=Two [inaudible]."),
        ("Q. One?\nA. Two.\nQ. Three?\nA. Four.", "Q=One? A=Two. Q=Three? A=Four."),
        ("0:00\none two\n1:05\nthree [00:01:07] four", "None=one two\nthree four"),
        ("D: One.\nP: Yes\n\nD: Two.", "D=One. P=Yes D=Two."),
        ("Stop\nGo Left\nStop\nGo Left\nturn\nturn", "None=Stop\nGo Left\nStop\nGo Left\nturn\nturn"),
        (
            "WEBVTT\n\n1\n00:01.000 --> 00:02.000\n<v Ana>One</v>\n\nb-2\n00:02.000 --> 00:03.000\n<v Ben>2</v>",
            "Ana=One Ben=2",
        ),
    ],
)
def test_slips_lost_line_breaks_and_titles(typed, expected):
    assert " ".join(f"{speaker}={text}" for speaker, text in turns(typed)) == expected


@given(st.lists(st.sampled_from(PLAIN), unique=True, min_size=1))
def test_speech_with_a_colon_stays_whole(texts):
    texts += ["and so on"]
    assert turns_by_row(texts) == {}
    assert spoken(turns("\n".join(texts))) == " ".join(texts)


def test_a_phrase_that_recurs_before_a_colon_is_speech():
    texts = [f"{opening} is: {word}" for opening in ("the answer", "The question") for word in ("no", "why")]
    assert turns_by_row(texts) == {} and spoken(turns("\n".join(texts))) == " ".join(texts)


def test_a_typists_notes_are_not_words():
    assert normalise("I [inaudible 00:12] took (Inaudible 1:02) it (laughs) (the pill)") == "i took it the pill"


def test_a_manifest_gives_only_speech_and_check_says_so(cli, tmp_path):
    write_noise(tmp_path / "a.wav", 12)
    texts = ["Ana: one", "Ben: two. Ana: three", "[00:00:07] four", "Ana: five", "Note: six", "ratio 3:1"]
    rows = [{"audio_filepath": "a.wav", "offset": 2 * n, "duration": 2, "text": text} for n, text in enumerate(texts)]
    write_rows(manifest := tmp_path / "m.jsonl", rows)
    said = ["one", "two. three", "four", "five", "Note: six", "ratio 3:1"]
    assert [row.text for row in read_manifest(manifest)] == said
    assert " ".join(map(" ".join, Sentences([manifest]))) == "one two three four five note six ratio 3 1"
    out = cli("check", manifest)[1]
    assert "m.jsonl:1: " in out and "4 rows" in out and "Ana, Ben" in out


def test_prepare_and_lm_take_only_speech(prepare, tmp_path):
    for name in "abcde":
        write_noise(tmp_path / "in" / f"{name}.wav", 4)
    cues = "WEBVTT\n\n00:00.000 --> 00:01.000\n{}: Seven\neight\n\n00:01.000 --> 00:02.000\n{}\n"
    files = {"a.txt": "Visit 2\n\nD: One?\n\nP: Two.\n", "b.vtt": cues.format("Ana Ruiz", "Ben: Nine")}
    files |= {"c.vtt": cues.format("Speaker 1", "- JO: Nine\n- AL: Ten"), "d.txt": "Beware: wet paint", "e.txt": " \n"}
    write_files(tmp_path / "in", files | {"t.csv": 'audio,text\na.wav,"Ana: One\nBen: Two"\nb.wav,D: Three\n'})
    assert columns(prepare("folder", tmp_path / "in", "--split", "100/0"), "text", "speaker") == [
        ("One? Two.", None),
        ("Seven eight", "Ana Ruiz"),
        ("Nine", "Ben"),
        ("Seven eight", None),  # not the "Speaker 1" of other recordings
        ("Nine Ten", None),
        ("Beware: wet paint", None),
        (None, None),
    ]
    rows = prepare("table", tmp_path / "in/t.csv", "--split", "100/0", out=tmp_path / "table")
    assert [row["text"] for row in rows] == ["One Two", "Three"]
    assert list(Sentences([tmp_path / "in/a.txt"])) == [["one"], ["two"]]


def test_real_transcripts_give_their_makers_own_references():
    clinic = real_data("speech/clinic")
    for row in read_rows(clinic / "test.jsonl"):
        typed = (clinic / "transcripts" / Path(row["audio_filepath"]).with_suffix(".txt").name).read_text()
        assert spoken(turns(typed)) == spoken(turns(" ".join(typed.split()))) == row["text"]
