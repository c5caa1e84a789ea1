"""Aligning, with a model that hears what the test says was spoken."""

import json
import random
from dataclasses import replace
from itertools import pairwise

import docx
import numpy as np
import pytest
import soundfile
from support import read_rows, say, write_files, write_noise, write_rows

from speech_da.alignment import Cause, align, read_transcribed
from speech_da.alignment.aligner import align_words
from speech_da.errors import InputError
from speech_da.manifest import Utterance, read_with_accent
from speech_da.text.transcript import Word

STEP, PAUSE = 0.4, 0.8


def sentences(count, seed=0, length=8):
    generator = random.Random(seed)

    def word():
        return "".join(
            generator.choice("bfgkprstvz") + generator.choice("aeiou") for _ in range(generator.randint(1, 3))
        )

    return [" ".join(word() for _ in range(length)) + "." for _ in range(count)]


def spoken(said, confidence=1.0):
    """The words of these sentences with a pause after each, and their power. A word lasts all of its step."""
    words, time = [], PAUSE
    for sentence in said:
        for text in sentence.split():
            words.append(Word(text, round(time + 0.1, 2), round(time + 0.3, 2), confidence))
            time += STEP
        time += PAUSE
    power = np.full(round(100 * time), 1e-7)
    for word in words:
        power[round(100 * word.start) - 10 : round(100 * word.end) + 10] = 1e-2
    return words, power


def aligned(typed, said, longest=15.0, confidence=1.0):
    words, power = spoken(said, confidence)
    return align_words(
        Utterance("a.wav", len(power) / 100, text=" ".join(typed), origin="a.txt"), words, power, longest
    )


def said_in(clip, said):
    """What the clip's audio holds. It must hold no part of a word."""
    start, end = clip.offset, clip.offset + clip.duration
    touched = [word for word in spoken(said)[0] if word.end + 0.1 > start + 1e-6 and word.start - 0.1 < end - 1e-6]
    assert touched[0].start - 0.1 >= start - 1e-6 and touched[-1].end + 0.1 <= end + 1e-6
    return " ".join(word.text for word in touched)


def used(result):
    return " ".join(clip.text for clip in result.clips)


class Scripted:
    vad = None

    def __init__(self, said):
        self.said = said

    def words(self, *_):
        assert self.vad is False
        return spoken(self.said)[0]


def record(path, said):
    power = spoken(said)[1].repeat(160)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(0).normal(0, np.sqrt(power)), 16000)
    return path


@pytest.mark.parametrize("longest", [8.0, 15.0])
def test_a_true_transcript_is_used_whole_and_cut_between_sentences(longest):
    said = sentences(30)
    result = aligned(said, said, longest)
    assert used(result) == " ".join(said) and (result.words_typed, result.words_used, result.left_out) == (240, 240, ())
    assert all(4 <= clip.duration <= longest and clip.text.endswith(".") for clip in result.clips)
    assert [said_in(clip, said) for clip in result.clips] == [clip.text for clip in result.clips]
    assert [word[:3] for word in result.words] == [(word.text, word.start, word.end) for word in spoken(said)[0]]


@pytest.mark.parametrize(
    ("replaced", "by", "cause"),
    [(4, 0, Cause.SKIPPED), (0, 4, Cause.ADDED), (4, 1, Cause.REWORDED), (2, 2, Cause.REWORDED)],
)
def test_a_passage_that_was_not_typed_as_said_is_left_out_and_nothing_else(replaced, by, cause):
    said = sentences(20)
    kept = said[:8] + said[8 + replaced :]
    result = aligned(kept[:8] + sentences(by, seed=1) + kept[8:], said)
    assert used(result) == " ".join(kept) and [passage.cause for passage in result.left_out] == [cause]
    assert result.left_out[0].heard == " ".join(said[8 : 8 + replaced])
    assert all(said_in(clip, said) == clip.text for clip in result.clips)


@pytest.mark.parametrize("seed", range(8))
def test_whatever_the_typist_does_each_clip_holds_just_its_words(seed):
    generator, said = random.Random(seed), sentences(60, seed)
    typed = list(said)
    for n in range(6):
        place = generator.randrange(len(typed) - 6)
        moved = [typed.pop(place) for _ in range(generator.randint(0, 3))]
        place = generator.randrange(len(typed))
        typed[place:place] = generator.choice([moved, [], sentences(2, 100 + n)])
    result = aligned(typed, said)
    assert result.words_used >= 280 and all(said_in(clip, said) == clip.text for clip in result.clips)
    assert all(one.offset + one.duration <= other.offset + 1e-6 for one, other in pairwise(result.clips))


@pytest.mark.parametrize(
    ("typed", "heard", "cause"),
    [
        ("I saw Dr. Siobhan Nguyen on Monday.", "i saw doctor shove on win on monday.", None),
        ("Then I took Xarelto for the clot.", "then i took the rail toe for the clot.", None),
        ("And I was in the garden.", "and um i was uh i was in the the garden.", None),
        ("Um, it cost $25 in 1984 [laughs].", "it cost twenty five dollars in nineteen eighty four.", None),
        ("It does not hurt anymore today.", "it does not hurt any more today.", None),
        ("I have a pain in the chest.", "i have pain in chest.", None),
        ("Ich habe seit 27 Tagen Rückenschmerzen.", "ich habe äh seit siebenundzwanzig tagen rücken schmerzen.", None),
        ("Ich komme acht und ich bin müde.", "ich komme um acht und ich bin müde.", Cause.SKIPPED),
        ("Ich habe den Krankenkassenbeitrag nicht.", "ich ich habe den kranken kassen beitrag nicht.", None),
        ("They go over feeling fine today.", "i see okay but feeling fine today.", Cause.REWORDED),
        ("It was fine. He sits up. And then.", "it was fine. and then.", Cause.ADDED),
        ("I have had a fever.", "i have not had a fever.", Cause.SKIPPED),
        ("I take warfarin with the meals.", "i take no warferin with the meals.", Cause.SKIPPED),
        ("The code is five nine for the door.", "the code is five five nine for the door.", Cause.SKIPPED),
        ("I took [inaudible 00:12] for it.", "i took something for it.", Cause.INAUDIBLE),
        ("I took it (unv.) for that.", "i took it for that.", Cause.INAUDIBLE),
        ("I took ____ for it.", "i took some for it.", Cause.INAUDIBLE),
    ],
)
def test_a_models_mistakes_stay_in_and_a_typists_do_not(typed, heard, cause):
    before, after = sentences(3), sentences(3, seed=1)
    result = aligned([*before, typed, *after], [*before, heard, *after])
    assert [passage.cause for passage in result.left_out] == [cause] * bool(cause)
    assert used(result) == " ".join([*before, *[typed] * (not cause), *after])


def test_a_word_that_is_heard_in_parts_is_timed_whole():
    result = aligned(["Take any over-the-counter medication."], ["take any over the counter medication."])
    assert [word[1:3] for word in result.words if "counter" in word.text] == [(1.7, 2.7)]


def test_speech_without_pauses_is_cut_between_words_and_a_dropped_word_takes_its_sentence_along():
    said = sentences(12)
    unbroken = [" ".join(said).replace(".", "")]
    result = aligned(unbroken, unbroken, longest=3.0)
    assert used(result) == unbroken[0] and all(said_in(clip, unbroken) == clip.text for clip in result.clips)
    words = said[5].split()
    heard = [*said[:5], " ".join([*words[:4], "not", *words[4:]]), *said[6:]]
    assert used(aligned(said, [" ".join(heard)])) == " ".join(said[:5] + said[6:])


def test_a_word_that_the_model_doubts_costs_no_clip():
    said = sentences(6)
    assert aligned(said, [said[0].replace(" ", " of ", 1), *said[1:]], confidence=0.4).words_used == 48


def test_a_model_with_every_other_word_wrong_still_times_nearly_all():
    generator, said = random.Random(0), sentences(100)

    def misheard(word):
        place = generator.randrange(len(word) - 1)
        return word if generator.random() < 0.5 else word[:place] + generator.choice("wyc") + word[place + 1 :]

    result = aligned(said, [" ".join(map(misheard, sentence.split())) for sentence in said])
    assert result.words_used >= 760 and all(said_in(clip, said) == clip.text for clip in result.clips)


def test_a_few_minutes_are_found_in_a_long_recording_and_a_text_that_repeats_is_followed():
    said = sentences(600)
    assert used(aligned(said[400:410], said)) == " ".join(said[400:410])
    assert aligned(said[:1] * 100, said[:1] * 100).words_used == 800


def test_a_script_without_spaces_is_cut_between_its_sentences():
    said = ["".join(map(chr, range(0x4E00 + 9 * n, 0x4E09 + 9 * n))) + "。" for n in range(12)]
    result = aligned(["".join(said)], [" ".join(sentence[:-1]) for sentence in said])
    assert "".join(clip.text for clip in result.clips) == "".join(said) and len(result.clips) >= 4


@pytest.mark.parametrize(("said", "cause"), [(sentences(30, seed=1), "does not match"), ([], "no words")])
def test_a_transcript_of_other_audio_is_refused_by_name(said, cause):
    with pytest.raises(InputError, match=rf"a\.txt.*a\.wav.*{cause}"):
        aligned(sentences(30), said)


def test_too_long_a_row_is_refused_before_anything_is_heard():
    with pytest.raises(InputError, match=r"a\.wav.*4\.0 hours"):
        align(Utterance("a.wav", 4 * 3600, text="hello"), None)


def test_clips_keep_their_speakers_and_a_role_is_known_only_in_its_recording(tmp_path):
    said = sentences(6)
    said.insert(5, "Yeah.")
    record(tmp_path / "visit.wav", said)
    lines = [
        f"D: {said[0]} {said[1]}",
        f"Ana Ruiz: {said[2]} {said[3]}",
        f"d: {said[4]}",
        "Ana Ruiz: Yeah.",
        f"D: {said[6]}",
    ]
    write_files(tmp_path, {"visit.txt": "\n".join(lines)})
    model = Scripted(said)
    result = align(*read_transcribed(tmp_path), model)
    assert [(clip.speaker, clip.text) for clip in result.clips] == [
        ("visit/D", " ".join(said[:2])),
        ("Ana Ruiz", " ".join(said[2:4])),
        ("visit/D", " ".join(said[4:])),
    ]
    assert [word.speaker for word in result.words if word.text == "Yeah."] == ["Ana Ruiz"]
    assert not any(clip.extra or clip.typed or clip.whole_file for clip in result.clips) and model.vad is None


def test_a_part_of_a_file_gives_times_in_the_file(tmp_path):
    said = sentences(6)
    samples, rate = soundfile.read(record(tmp_path / "a.wav", said))
    soundfile.write(tmp_path / "b.wav", np.concatenate([np.zeros(7 * rate), samples]), rate)
    row = Utterance(str(tmp_path / "b.wav"), len(samples) / rate, 7.0, " ".join(said), "ana", "CN")
    result = align(row, Scripted(said))
    assert " ".join(said_in(replace(clip, offset=clip.offset - 7), said) for clip in result.clips) == row.text
    assert {(clip.speaker, clip.accent) for clip in result.clips} == {("ana", "CN")} and result.words[0].start == 7.9


def word_file(path, *parts):
    document = docx.Document()
    document.add_heading("What was said on Monday.")
    for part in parts:
        if isinstance(part, str):
            document.add_paragraph(part)
            continue
        for cells, texts in zip(document.add_table(len(part), len(part[0])).rows, part, strict=True):
            for cell, text in zip(cells.cells, texts, strict=True):
                cell.text = text
    document.save(path)


@pytest.mark.parametrize(
    "parts",
    [
        ["Ana: Come in.", "Bo: I took (inaudible 00:00:07) pills.", "Ana: 12"],
        [[["Speaker", "Text"], ["Ana", "Come in."], ["Bo:", "I took (inaudible 00:00:07)\npills."], ["Ana", "12"]]],
        [[["1", "0:01", "Ana", "Come in."], ["2", "0:05", "Bo", "I took"], ["3", "", "", "(inaudible 00:00:07)"]],
         "pills.", "Ana: 12"],
    ],
)  # fmt: skip
def test_word_paragraphs_and_tables_give_the_same_turns(tmp_path, caplog, parts):
    write_noise(tmp_path / "Visit.wav", 2)
    word_file(tmp_path / "VISIT.DOCX", *parts)
    (tmp_path / "~$VISIT.DOCX").write_bytes(b"\x03Ana")
    [row] = read_transcribed(tmp_path)
    assert [tuple(turn.values()) for turn in row.extra["turns"]] == [
        ("Ana", "Come in."),
        ("Bo", "I took (inaudible 00:00:07) pills."),
        ("Ana", "12"),
    ]
    assert [row.text[slice(*place)] for place in row.extra["inaudible"]] == ["(inaudible 00:00:07)"]
    assert row.duration == 2 and not caplog.text and read_transcribed(tmp_path / "Visit.wav") == [row]


def test_tracked_changes_are_read_as_accepted(tmp_path):
    write_noise(tmp_path / "a.wav")
    document = docx.Document()
    paragraph = document.add_paragraph("It is ")
    for tag, text in (("del", "left"), ("moveFrom", "up"), ("ins", "right")):
        paragraph._p.append(change := docx.oxml.OxmlElement(f"w:{tag}"))
        change.append(paragraph.add_run(text)._r)
    document.save(tmp_path / "a.docx")
    assert read_transcribed(tmp_path)[0].text == "It is right"


def test_what_has_no_partner_is_named_and_subtitles_give_clips(tmp_path, caplog):
    for name in ("typed", "timed", "untyped"):
        write_noise(tmp_path / f"{name}.wav", 3)
    cue = "1\n00:00:01,000 --> 00:00:02,500\nTwo.\n"
    write_files(tmp_path, {"typed.txt": "One.", "timed.srt": cue, "lost.txt": "Three.", "old.doc": ""})
    assert [(row.text, row.offset, row.duration) for row in read_transcribed(tmp_path)] == [
        ("Two.", 1, 1.5),
        ("One.", 0, 3),
    ]
    assert all(name in caplog.text for name in ("untyped.wav", "lost.txt", "old.doc (Save it as Word"))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        *(
            ({f"a{suffix}": "x"}, rf"a\{suffix}.*Save it as Word")
            for suffix in (".doc", ".rtf", ".odt", ".pdf", ".docx")
        ),
        ({"a.txt": "{\\rtf1 hello}"}, "rich text"),
        ({"a.txt": "O\0n\0e\0"}, "control characters"),
        ({"a.txt": "One.", "a.wav.txt": "Two."}, "both its transcript"),
        ({"a.txt": ""}, r"(?s)no recording has a transcript.*a\.wav"),
    ],
)
def test_a_transcript_that_cannot_be_read_is_refused_with_its_cause(tmp_path, files, cause):
    write_noise(tmp_path / "a.wav")
    with pytest.raises(InputError, match=cause):
        read_transcribed(write_files(tmp_path, files))


def test_a_manifest_is_read_as_ever(tmp_path):
    write_rows(tmp_path / "CN.jsonl", [{"audio_filepath": "a.wav", "duration": 1, "text": "D: One.\nP: Two."}])
    assert read_transcribed(tmp_path / "CN.jsonl") == read_with_accent(tmp_path / "CN.jsonl")


@pytest.fixture
def typed_up(tmp_path):
    """In the tones that `trained` knows. The second transcript is of something else."""
    generator = random.Random(0)
    phrases = [" ".join("".join(generator.sample("abc", 3)) for _ in range(2)) for _ in range(30)]
    samples = say(" ".join(phrases))
    write_files(tmp_path / "in", {"good.txt": "D: " + " ".join(phrases), "wrong.txt": " ".join(sentences(9))})
    for name, pitch in (("good", 1), ("wrong", 0.9)):
        soundfile.write(
            tmp_path / "in" / f"{name}.wav",
            pitch * samples + np.random.default_rng(0).normal(0, 0.003, len(samples)),
            16000,
        )
    return tmp_path / "in", " ".join(phrases)


def test_the_command_goes_on_past_a_refusal_and_replaces_only_its_own_files(cli, trained, typed_up, tmp_path):
    (folder, text), out = typed_up, tmp_path / "out"
    for _ in range(2):
        status, printed, err = cli("align", trained, folder, "--out", out)
        assert (
            status == 2
            and "wrong.txt" in err
            and "wrong.wav" in err
            and "good.wav 60 60 100%" in " ".join(printed.split())
        )
    assert "wrong" not in printed and not (out / "wrong.srt").exists()
    rows = read_rows(out / "labelled.jsonl")
    assert " ".join(row["text"] for row in rows) == text and all(row["duration"] <= 15 for row in rows)
    assert {row["speaker"] for row in rows} == {"good/D"} and "model_labelled" not in json.dumps(rows)
    assert [row.text for row in read_transcribed(out)] == [row["text"] for row in rows] and cli("check", out)[0] == 0

    (folder / "good.txt").unlink()
    (folder / "good.srt").write_bytes((out / "good.srt").read_bytes())
    cues = read_transcribed(folder / "good.wav")
    assert " ".join(cue.text for cue in cues) == text.capitalize() and not any(cue.model_labelled for cue in cues)

    (out / "good.srt").write_text("mine")
    status, _, err = cli("align", trained, folder, "--out", out)
    assert status == 2 and "good.srt: exists" in err and (out / "good.srt").read_text() == "mine"
