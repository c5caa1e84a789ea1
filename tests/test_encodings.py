"""Users' text files, in the encodings that Notepad and Excel save."""

import gzip

import pytest
from conftest import real_data

from speech_da import files
from speech_da.errors import InputError
from speech_da.manifest import is_manifest

SHORT = ["", "é", "Zoë", "café", "It\u2019s", "“Hi”", "5 €", "…", "ÉÈ", "Øre\nÅs\n", "audio;text\na.wav;Müller\n"]


def read(path):
    return "".join(line for _, line in files.read_lines(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252"])
def test_short_files_read_as_they_were_typed(tmp_path, encoding):
    for text in SHORT:
        for line_end in ("\n", "\r\n", "\r"):
            saved = ("\ufeff" * ("16" in encoding) + text.replace("\n", line_end)).encode(encoding)
            (tmp_path / "a.txt").write_bytes(saved)
            (tmp_path / "a.txt.gz").write_bytes(gzip.compress(saved))
            assert read(tmp_path / "a.txt") == read(tmp_path / "a.txt.gz") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_long_file_reads_alike_wherever_its_head_ends(tmp_path, monkeypatch, encoding):
    (tmp_path / "a.txt").write_text(text := "é€é\n" * 20, encoding)
    for size in range(16, 26):
        monkeypatch.setattr(files, "_HEAD_BYTES", size)
        assert read(tmp_path / "a.txt") == text


@pytest.mark.parametrize(
    "saved", ["こんにちは、元気".encode("shift_jis"), "café".encode("utf-8-sig")[:-1], "café".encode("utf-16")[:-1]]
)
def test_other_bytes_are_refused_and_not_guessed_at(tmp_path, saved):
    (tmp_path / "a.txt").write_bytes(saved)
    with pytest.raises(InputError, match=r"a\.txt: not UTF-8.*Save it as UTF-8"):
        read(tmp_path / "a.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_manifest_under_another_ending_is_told_from_other_text(tmp_path, encoding):
    for text, expected in {'{"audio": "a.wav"}': True, "{laughs} yes": False}.items():
        (tmp_path / "a.txt").write_text(f"\ufeff{text}\n", encoding)
        assert is_manifest(tmp_path / "a.txt") == expected


def test_real_notes_in_utf_16():
    for name in ("RES0002.txt", "RES0054.txt"):
        path = real_data("speech/clinic/notes") / name
        assert read(path) == path.read_text("utf-16")
