import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech_da import InputError
from speech_da.manifest import Utterance, read_manifest, read_split, write_manifest

CLEAN = '{"audio_filepath": "a.wav", "duration": 2.5, "text": "hi", "speaker": "7"}'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        f"\ufeff{CLEAN}\r\n",
        f"\n  \n{CLEAN}\r\r",
        '{"Audio_Filepath": " a.wav", "DURATION ": "2.5", "Text": "hi", "speaker": 7}',
        CLEAN[:-1] + ', "offset": null, "accent": "", "lang": "en", "meta": {"a": 1, "A": 2}}',
    ],
)
def test_rows_as_people_save_them(tmp_path, content):
    (tmp_path / "m.jsonl").write_bytes(content.encode())
    assert read_manifest(tmp_path / "m.jsonl") == [Utterance(str(tmp_path / "a.wav"), 2.5, text="hi", speaker="7")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (CLEAN[:-1], "not JSON"),
        ("[" * 100_000, "not JSON"),
        (f"[{CLEAN}]", "not one JSON object"),
        ('{"duration": 1}', 'has no "audio_filepath"'),
        ('{"audio_filepath": "a.wav"}', 'has no "duration"'),
        *((CLEAN.replace("2.5", bad), '"duration" is') for bad in ("0", "-1", "NaN", "true", '"2,5"', "1e999")),
        (CLEAN.replace('"hi"', "3"), '"text" is 3'),
        (CLEAN.replace('"hi"', '"\\ud800"'), "half of a Unicode character"),
        (CLEAN[:-1] + ', "Text": "ho"}', 'has "text" twice'),
        (CLEAN[:-1] + ', "text" : "ho"}', 'has "text" twice'),
        (CLEAN[:-1] + ', "channel": -1}', '"channel" is -1'),
        (CLEAN.replace('"7"', "{}"), '"speaker" is'),
        ("x" * 1_000_001, "over 1,000,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "m.jsonl").write_text(f"{CLEAN}\n\n{line}\n")
    with pytest.raises(InputError, match=f"m.jsonl:3: .*{cause}"):
        read_manifest(tmp_path / "m.jsonl")


def test_all_bad_lines_are_named_at_once(tmp_path):
    (tmp_path / "m.jsonl").write_text(f"x\n{CLEAN}\n{{}}\n")
    with pytest.raises(InputError, match=r"(?s)2 problems.*jsonl:1.*jsonl:3"):
        read_manifest(tmp_path / "m.jsonl")


@pytest.mark.parametrize(("content", "cause"), [(b"\n", "no rows"), (b"caf\xe9\x81", "Save it as UTF-8")])
def test_unusable_file(tmp_path, content, cause):
    (tmp_path / "m.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_manifest(tmp_path / "m.jsonl")


@given(texts=st.lists(st.none() | st.text(), min_size=1, max_size=4), offset=st.floats(0, 1e4))
def test_written_rows_read_back_with_missing_and_empty_text_apart(tmp_path_factory, texts, offset):
    folder = tmp_path_factory.mktemp("round-trip")
    rows = [Utterance(str(folder / "a.wav"), 1.5, offset, text, "s", "CN", channel=1, corpus="c") for text in texts]
    write_manifest(folder / "m.jsonl", rows)
    assert read_manifest(folder / "m.jsonl") == rows


def test_accents_are_found_in_any_case_or_listed(corpus):
    assert {accent: len(rows) for accent, rows in read_split(corpus, ["cn"], "train").items()} == {"CN": 13}
    with pytest.raises(InputError, match=r"no accent 'FR'.*CN, IN, US"):
        read_split(corpus, ["FR"], "train")
    with pytest.raises(InputError, match="not a prepared corpus"):
        read_split(corpus / "US", ["US"], "train")
