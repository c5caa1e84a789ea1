"""`prepare folder` with subtitles beside the audio."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import columns, write_files, write_noise

from speech_da.data_prep.clips import Reading
from speech_da.data_prep.formats.subtitles import read_cues
from speech_da.text.subtitles import as_srt, as_vtt
from speech_da.text.transcript import Word

SRT = "1\n00:00:00,500 --> 00:00:02,000\nHello there,\nZoë\n\n2\n00:00:02,250 --> 00:00:03,000\n42\n"
CUES = [(0.5, 1.5, "Hello there, Zoë"), (2.25, 0.75, "42")]
VTT = """WEBVTT - a call
Kind: captions

STYLE
::cue { color: red }

NOTE checked on Monday
by Ana

greeting
00:00.500 --> 00:02.000 align:start position:10%
<c.loud>Hello</c> <00:01.000>there,<br>Zo&euml;

NOTE
is this right?

00:02.250 --> 00:03.000
<i>42</i>

00:03.000 --> 00:03.500
"""


def cues_of(path, text):
    path.write_text(text, encoding="utf-8", newline="")
    cues = read_cues(path, reading := Reading(path.parent))
    assert reading.problems == []
    return cues


@pytest.mark.parametrize(
    "text",
    [
        SRT,
        VTT,
        "\ufeff\n" + SRT.replace("\n", " \r\n"),
        SRT.replace("\n", "\r"),
        SRT.replace("\n", "\r\r\n"),
        SRT.replace("\n\n", "\n"),
        SRT.replace("\nZoë", "\n\nZoë"),
        SRT[2:].replace("\n2\n", "\n"),
        "Call with Ana\n\n" + SRT.replace(",500", ".5").replace(",000", "").replace(" --> ", "->"),
        SRT.replace("Hello", '{\\an8}<font color="#fff"><B>Hello</B></font>'),
    ],
)
def test_subtitles_as_editors_and_people_save_them(tmp_path, text):
    assert [cue[:3] for cue in cues_of(tmp_path / "a.srt", text)] == CUES


@given(st.lists(st.sampled_from(["a", "<unk>", "R&D", "&amp;", "12", "<i>", "-->", "NOTE", "é."]), min_size=1))
def test_what_transcribe_writes_reads_back(tmp_path_factory, texts):
    words = [Word(text, 0.7 * n, 0.7 * n + 0.5, 1.0, channel=1) for n, text in enumerate(texts)]
    for write in (as_srt, as_vtt):
        cues = cues_of(tmp_path_factory.getbasetemp() / "written.srt", write(words, name_channels=True))
        assert " ".join(cue.text for cue in cues).split() == texts
        assert {cue[3:5] for cue in cues} == {(None, 1)}
        assert words[-1].end < cues[-1].start + cues[-1].duration <= words[-1].end + 1


def test_subrip_has_no_entities():
    assert as_srt([Word("R&D", 0, 1, 1.0)]).splitlines()[2] == "R&D"


@pytest.mark.parametrize(
    ("shown", "said"),
    [
        (" |a<00:00:00.500><c> b</c>,a b| ,a b|c,c| ,c|c,c", [(0, "a b"), (2, "c"), (4, "c")]),
        ("a,a|b,a|b|c,b|c|d", [(0, "a"), (1, "b"), (2, "c"), (3, "d")]),
        ("no,no,no", [(0, "no"), (1, "no"), (2, "no")]),
        ("no,no|why,a,b", [(0, "no"), (1, "no why"), (2, "a"), (3, "b")]),
    ],
)
def test_roll_up_captions_give_each_line_once(tmp_path, shown, said):
    cues = (f"00:0{n}.000 --> 00:0{n + 1}.000\n{text}\n\n" for n, text in enumerate(shown.split(",")))
    read = cues_of(tmp_path / "a.vtt", "WEBVTT\n\n" + "".join(cues).replace("|", "\n"))
    assert [(cue.start, cue.text) for cue in read] == said


def test_each_cue_is_a_clip_of_the_recording_that_it_lies_beside(prepare, tmp_path):
    for name in ("a", "a.en", "b", "c", "d", "e"):
        write_noise(tmp_path / "calls/CN/ana" / f"{name}.wav", 4, channels=2)
    one = "00:00:01,000 --> 00:00:02,000\n"
    files = {"A.SRT": SRT, "a.wav.vtt": VTT, "a.en.srt": f"{one}own", "b.channel1.en-GB.srt": f"{one}right"}
    files |= {"b.channel0.vtt": f"WEBVTT\n\n{one}<v Dr. Li>left", "c.srt": SRT, "c.txt": "whole", "d.srt": ""}
    files |= {"e.0-2s.srt": f"{one}early", "e.2-4s.srt": "00:00:03,000 --> 00:00:04,000\nlate"}
    write_files(tmp_path / "calls/CN/ana", files)
    assert columns(
        prepare("folder", tmp_path / "calls", "--split", "100/0"), "offset", "duration", "text", "channel", "speaker"
    ) == [
        (1.0, 1.0, "own", None, "ana"),
        *((*cue, None, "ana") for cue in CUES),
        (1.0, 1.0, "left", 0, "Dr. Li"),
        (1.0, 1.0, "right", 1, "ana"),
        (None, 4.0, "whole", None, "ana"),
        (None, 4.0, None, None, "ana"),
        (1.0, 1.0, "early", None, "ana"),
        (3.0, 1.0, "late", None, "ana"),
    ]


def test_bad_cues_are_named_by_their_lines(refused, tmp_path):
    for name in "abc":
        write_noise(tmp_path / "calls" / f"{name}.wav", 4)
    bad = "\n3\n00:00:03,000 --> 00:00:02,000\nx\n\n4\n00:00:O3,000 --> 00:00:04,000\ny\n\n5\n0:09 --> 0:10\nz\n"
    bad += "\n6\n00:00:03,000 00:00:04,000\nw\n"
    write_files(tmp_path / "calls", {"a.srt": SRT + bad, "b.srt": "Hello", "c.en.srt": SRT, "c.fr.srt": SRT + "ou"})
    message = refused("folder", tmp_path / "calls")
    for part in ("a.srt:11: it ends", "a.srt:15: the times", "a.srt:19: ", "a.srt:23: the times", "b.srt:1: holds no"):
        assert part in message
    assert "c.en.srt and c.fr.srt are both" in message


def test_overlapping_cues_and_unread_subtitles_are_named(cli, tmp_path):
    for name in "ab":
        write_noise(tmp_path / "calls" / f"{name}.wav", 4)
    write_files(tmp_path / "calls", {"a.srt": SRT.replace("02,250", "01,000"), "b.srt": SRT, "b.txt": "b", "z.srt": ""})
    status, _, err = cli("prepare", "folder", tmp_path / "calls", "--out", tmp_path / "out")
    assert status == 0 and all(part in err for part in ("a.srt:7", "b.srt, beside b.txt", "(1):\n  z.srt"))
