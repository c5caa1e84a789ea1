"""`review --sheet`, the sheet coming back, and the folder as `adapt` reads it."""

import numpy as np
import openpyxl
import pytest
import soundfile
from review_support import TEXTS, arguments, check, fill_in, labelled, make_review, sheet_rows
from support import edit_rows, read_rows

from speech_da import InputError
from speech_da.data_prep.formats.review import Review, read_review


@pytest.fixture
def sheet(cli, tmp_path):
    """Makes a review with a sheet. Returns its folder, and a function that repeats the command."""

    def make(texts=TEXTS):
        request = make_review(tmp_path, texts)

        def again(expected=0):
            status, out, err = cli(*arguments(request), "--sheet")
            assert status == expected, err
            return out + err

        again()
        return request.out, again

    return make


def test_only_what_a_person_changed_or_marked_is_checked(sheet, tmp_path):
    out, again = sheet([*TEXTS, "left alone", "half done", "hm"])
    rows = sheet_rows(out / "sheet.csv")
    assert [row[1] for row in rows[1:5]] == TEXTS
    heard, original = (soundfile.read(path)[0] for path in (out / rows[3][0], tmp_path / "audio/2.wav"))
    assert np.corrcoef(heard, original)[0, 1] > 0.999
    with pytest.raises(InputError, match="no clip has been checked"):
        read_review(out)

    changes = {0: ("the  cat\nsat, Zoë", ""), 1: (None, "Yes"), 2: ("bye", "UNUSABLE"), 3: (" all day  long", "")}
    fill_in(out / "sheet.csv", changes | {5: ("half d", "no"), 6: ("", "x")})
    before = (out / "sheet.csv").read_bytes()
    train, dev, set_aside = read_review(out)
    assert ([u.text for u in train], [u.text for u in dev]) == (["the cat sat, Zoë", ""], ["on a mat"])
    assert [u.model_labelled for u in train + dev + set_aside] == [None, None, None, "some/model"]
    assert labelled(out) == {}  # reading writes nothing

    assert "Took in 4 rows" in (printed := again()) and f"--labelled {out}" in printed and "WER of 0.0%" in printed
    assert labelled(out) == {0: "the cat sat, Zoë", 1: "on a mat", 6: ""}
    assert (
        read_rows(out / "labelled.jsonl")[1].items()
        >= {
            **{"audio_filepath": str(tmp_path / "audio/1.wav"), "duration": 2.0},
            **{"text": "on a mat", "speaker": "s1", "set_aside": True},
        }.items()
    )
    assert "Took in" not in again() and (out / "sheet.csv").read_bytes() == before
    assert [path.name for path in out.glob("*.csv")] == ["sheet.csv"]


def test_a_stale_sheet_undoes_nothing_and_a_changed_one_says_what_it_replaces(sheet):
    out, again = sheet()
    fill_in(out / "sheet.csv", {0: ("from the sheet", ""), 2: ("also from it", "")})
    again()
    check(out, 0, "from the page")
    fill_in(out / "sheet.csv", {}, save_as=out / "Sheet (1).csv")
    again()
    assert labelled(out) == {0: "from the page", 2: "also from it"}
    fill_in(out / "sheet.csv", {0: ("second thoughts", "")})
    assert "sheet.csv:2 replaces 'from the page'" in again()
    assert labelled(out)[0] == "second thoughts" and read_rows(out / "history.jsonl")[-1]["replaces"] == "from the page"
    edit_rows(out / "labelled.jsonl", text="typed in")
    again()
    check(out, 3, "more")
    assert labelled(out) == {0: "typed in", 2: "typed in", 3: "more"}


def test_no_text_is_run_or_turned_into_a_number_by_a_spreadsheet(sheet):
    texts = ["=1+1", "007", "May 5", "True", "'tis so", "-ish", "5 pm", "#N/A", "it's 5 to 6"]
    out, again = sheet(texts)
    assert [row[1] for row in sheet_rows(out / "sheet.csv")[1:]] == [*(f"'{text}" for text in texts[:-1]), texts[-1]]
    fill_in(out / "sheet.csv", {0: (None, "ok"), 2: ("May 5", ""), 4: ("''tis not", ""), 6: ("'five pm", "")})
    fill_in(out / "sheet.csv", {8: ("it\u2019s 5 to 6", "")})
    again()
    assert labelled(out) == {0: "=1+1", 4: "'tis not", 6: "five pm"}


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.csv", "ana.tsv"])
def test_the_sheet_may_come_back_sorted_rearranged_and_in_another_format(sheet, name):
    out, again = sheet()
    _, *rows = sheet_rows(out / "sheet.csv")
    rows[0][1], rows[3][2] = "the cat, it sat", "TRUE"
    table = [["Corrections"], [], ["Checked", "Who", "TEXT", "Clip "]]
    table += [[mark, "Ana", text, clip.replace("/", "\\")] for clip, text, mark, _ in reversed(rows)]
    if name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in table:
            book.active.append([True if cell == "TRUE" else cell for cell in row])
        book.save(out / name)
    else:
        (out / name).write_text("\r\n".join(map((";" if name.endswith("csv") else "\t").join, table)))
    (out / "budget.csv").write_text("item,cost\ntea,2\n")
    again()
    assert labelled(out) == {0: "the cat, it sat", 3: "all day long"}


def test_every_bad_row_is_named_and_nothing_is_taken(sheet):
    out, again = sheet([*TEXTS, "five"])
    fill_in(out / "sheet.csv", {0: ("good", ""), 1: (None, "maybe"), 2: ("#NAME?", ""), 3: ("", "")})
    first, last = (sheet_rows(out / "sheet.csv")[n][0] for n in (1, 5))
    with (out / "sheet.csv").open("a") as file:
        file.write(f"clips/0001-0123abcd.wav,other,,\n{first},again,,\n{last},well, yes,,\n")
    message = again(expected=2)
    for line, cause in {3: "'maybe'", 4: "#NAME?", 5: "is gone", 7: "no clip of", 8: "same clip", 9: "cells"}.items():
        assert any(f"sheet.csv:{line}: " in each and cause in each for each in message.splitlines()), message
    assert labelled(out) == {}
    (out / "sheet.csv").write_text("clip,text\n")
    assert "no header names" in again(expected=2)
    (out / "sheet.csv").rename(out / "sheet.ods")
    assert "Save it as CSV or xlsx" in again(expected=2)


def test_a_damaged_history_is_named(sheet):
    out, _ = sheet()
    (out / "history.jsonl").write_text("{}\n")
    with pytest.raises(InputError, match=r"history\.jsonl:1: "):
        Review(out)


def test_a_row_can_be_taken_back(sheet):
    out, again = sheet([*TEXTS, "five", "six"])
    check(out, 3, "from the page")
    fill_in(out / "sheet.csv", {0: ("a", ""), 1: (None, "yes"), 2: (None, "unusable"), 3: ("d", ""), 4: ("e", "")})
    fill_in(out / "sheet.csv", {5: ("f", "")})
    again()
    fill_in(out / "sheet.csv", {0: (TEXTS[0], ""), 1: (None, "no"), 2: (None, ""), 3: (TEXTS[3], "")})
    fill_in(out / "sheet.csv", {4: (None, "no")}, save_as=out / "later.csv")
    assert "sheet.csv:2 takes back 'a'" in again()
    assert "Checked: 2 of 6 clips, 0.1 minutes. Not yet seen: 4." in (printed := again()) and "takes" not in printed
    assert labelled(out) == {3: "from the page", 5: "f"}
    fill_in(out / "sheet.csv", {0: ("a", "")})
    again()
    assert labelled(out) == {0: "a", 3: "from the page", 5: "f"}


def test_a_second_persons_copy_of_the_same_name_takes_nothing_back(sheet):
    out, again = sheet()
    blank = (out / "sheet.csv").read_bytes()
    fill_in(out / "sheet.csv", {0: ("ana's", ""), 1: ("hers too", "")})
    again()
    (out / "sheet.csv").write_bytes(blank)
    fill_in(out / "sheet.csv", {2: ("ben's", "")})
    assert "lacks all 2 rows" in again() and "lacks" not in again()
    assert labelled(out) == {0: "ana's", 1: "hers too", 2: "ben's"}
    fill_in(out / "sheet.csv", {0: (None, "no")})
    again()
    assert labelled(out) == {1: "hers too", 2: "ben's"}


@pytest.mark.parametrize("name", ["from ana.txt", "clips/done.csv", "returned/Ana.CSV"])
def test_a_sheet_is_read_under_any_name_in_any_part_of_the_folder(sheet, name):
    out, again = sheet()
    (out / name).parent.mkdir(exist_ok=True)
    fill_in(out / "sheet.csv", {0: ("the hat sat", "")}, save_as=out / name)
    again()
    assert labelled(out) == {0: "the hat sat"}


@pytest.mark.parametrize(
    ("name", "table", "status", "message"),
    [
        ("ana.csv", "clip,corrected text,checked\n{},the hat sat,", 2, "no header names"),
        ("ana.csv", "Datei;Wortlaut\n{};the hat sat", 2, "no header names"),
        ("ana.csv", "clip,text,checked,fixed\n{},the cat sat,yes,the hat sat", 2, "seems a correction"),
        ("ana.ods", "", 2, "Save it as CSV or xlsx"),
        ("ana.zip", "", 0, "not reading"),
        ("ana.csv", "row,words\n1,the hat sat", 0, "not reading"),
    ],
)
def test_no_returned_file_is_passed_over_in_silence(sheet, name, table, status, message):
    out, again = sheet()
    (out / name).write_text(table.format(sheet_rows(out / "sheet.csv")[1][0]))
    assert message in (printed := again(status)) and name in printed and labelled(out) == {}


@pytest.mark.parametrize(
    ("heard", "returned"),
    [
        ("мир да", "??? ??"),
        ("и so", "? so"),
        ("the café", "the caf?"),
        ("the café", "the cafÃ©"),
        ("мир", "мир".encode("cp1251").decode("cp1252")),
        ("in Łódź", "in Lódz"),
        ("by vorjak", "by Dvo?ák"),
        ("by the door", "by the \ufffd"),
    ],
)
def test_lost_letters_are_no_correction(sheet, heard, returned):
    out, again = sheet([heard])
    fill_in(out / "sheet.csv", {0: (returned, "")})
    assert "has lost letters" in again(expected=2) and labelled(out) == {}


def test_questions_and_other_alphabets_are_corrections(sheet):
    out, again = sheet(["is it", "ça va", "мир да", "the café", "what"])
    said = {0: "is it?", 1: "ça va ?", 2: "мир нет", 3: "the cafe", 4: "what??"}
    fill_in(out / "sheet.csv", {n: (text, "") for n, text in said.items()})
    again()
    assert labelled(out) == said
