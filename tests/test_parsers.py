"""Any manifest or table gives rows or an InputError. $SPEECH_DA_FUZZ sets more examples, and unseeded ones."""

import csv
import io
import json
import math
import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech_da.data_prep.clips import Reading
from speech_da.data_prep.formats import lhotse, nemo, table
from speech_da.data_prep.sheets import read_sheets
from speech_da.errors import InputError
from speech_da.manifest import format_row, read_manifest

EXAMPLES = int(os.environ.get("SPEECH_DA_FUZZ", 0))
searched = settings(max_examples=EXAMPLES or 30, derandomize=not EXAMPLES, deadline=None, database=None)

WORDS = ["a.wav", "", " ", "1", "0.5", "1,5", "1:02", "1e999", "9" * 5000, "-1", "nan", "²", "٣", "train", "left"]
WORDS += ["#N/A", "\0", "x" * 300, "a/../b", "C:\\a.wav", "file", '"', '""', "\n", "\r", "\t", ",", ";", "|"]
KEYS = ["audio_filepath", "duration", "offset", "end", "text", "speaker", "accent", "channel", "split", "age"]
values = st.sampled_from([*WORDS, "\ud800", None, True, 0, 2, 1.5, -1, 10**400, math.inf, math.nan, [], [0], {}])
changes = st.dictionaries(st.sampled_from(KEYS), values, max_size=3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


def damaged(contents):
    """Each as it is, or with a few bytes replaced."""

    def splice(text, place, size, junk):
        content = text.encode(errors="surrogatepass")
        place %= len(content) + 1
        return content[:place] + junk + content[place + size :]

    return st.builds(splice, contents, st.integers(0, 500), st.integers(0, 3), st.just(b"") | st.binary(max_size=3))


def assert_clips_or_refusal(reader, path, content):
    path.write_bytes(content)
    with suppress(InputError):
        for clip in reader.read(path, Reading(path.parent)):
            assert 0 <= clip.duration < math.inf and 0 <= (clip.offset or 0) < math.inf


rows = st.lists(changes.map(lambda change: {"audio_filepath": "a.wav", "duration": 1, **change}), max_size=3)
manifests = rows.map(lambda rows: "\n".join(map(json.dumps, rows)))


@searched
@given(manifests.map(str.encode) | damaged(manifests))
def test_any_manifest(folder, content):
    assert_clips_or_refusal(nemo, folder / "m.jsonl", content)
    with suppress(InputError):
        for row in read_manifest(folder / "m.jsonl"):
            assert 0 < row.duration < math.inf and 0 <= row.offset < math.inf
            format_row(row).encode()


@st.composite
def tables(draw):
    header = ["audio", *draw(st.lists(st.sampled_from(KEYS[1:]), max_size=4, unique=True))]
    cells = st.lists(st.sampled_from(WORDS), min_size=len(header) - 1, max_size=len(header))
    lines = [header, *(["a.wav", *row] for row in draw(st.lists(cells, max_size=3)))]
    return "\n".join(map(draw(st.sampled_from(",;\t|")).join, lines))


@searched
@given(tables().map(str.encode) | damaged(tables()), st.sampled_from(["csv", "tsv", "xlsx"]))
def test_any_table(folder, content, suffix):
    assert_clips_or_refusal(table, folder / f"t.{suffix}", content)


@searched
@given(
    st.lists(st.dictionaries(st.sampled_from([*KEYS, "start", "transforms", "source"]), values), min_size=3, max_size=3)
)
def test_any_lhotse_cut(folder, changes):
    recording = {"sources": [{"type": "file", "channels": [0], "source": "a.wav", **changes[0]}], **changes[0]}
    cut = {"duration": 1, "recording": recording, "supervisions": [{"duration": 1, **changes[1]}], **changes[2]}
    assert_clips_or_refusal(lhotse, folder / "cuts.jsonl", json.dumps(cut).encode())


@searched
@given(st.lists(st.tuples(*[st.text('ab ,;|"\n')] * 2), max_size=4), st.sampled_from(",;\t"))
def test_cells_of_several_lines_are_read_as_pythons_csv_wrote_them(folder, rows, separator):
    rows = [[f"{number}.wav", *cells] for number, cells in enumerate(rows)]
    csv.writer(written := io.StringIO(), delimiter=separator).writerows([["audio", "text", "notes"], *rows])
    (folder / "t.csv").write_text(written.getvalue(), newline="")
    [sheet] = read_sheets(folder / "t.csv", lambda cells: cells[0] == "audio")
    assert [cells for _, cells in sheet.rows] == [[cell.strip() for cell in row] for row in rows]
