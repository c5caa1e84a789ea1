"""The public corpora, as small copies of their layouts and as real samples."""

import json
from collections import Counter

import pytest
from support import columns, prepared_rows, read_rows, train_arguments, write_files, write_noise

INDIAN = "India and South Asia (India, Pakistan, Sri Lanka)"


def common_voice(folder, tables):
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tage\taccents\tlocale\n"
    for name, rows in tables.items():
        lines = [f"s{clip}\t{clip}.mp3\tid\t{text}\t2\tteens\t{labels}\ten\n" for clip, text, labels in rows]
        write_files(folder, {name: header + "".join(lines)})
        for clip, *_ in rows:
            write_noise(folder / "clips" / f"{clip}.mp3", rate=48000)
    return folder


def test_common_voice_labels_quotes_and_own_split(prepare, tmp_path):
    train = [
        ("a", '"Never closed', "United States English"),
        ("b", 'He said "no".', f"{INDIAN},Non native speaker"),
        ("c", "Three", "Hong Kong English"),
        ("d", "Four", ""),
        ("e", "Five", f"United States English|{INDIAN}"),
        ("f", "Six", "slight  CHINESE accent"),
    ]
    tables = {"train.tsv": train, "dev.tsv": [("g", "Seven", "us")], "test.tsv": [("h", "Eight", "indian")]}
    tables["validated.tsv"] = [*train, ("i", "Nine", "us")]
    source = common_voice(tmp_path / "cv" / "cv-corpus" / "en", tables).parents[1]
    rows = prepare("common-voice", source, "--accent-map", "Slight Chinese accent=CN")
    assert [row["accent"] for row in rows] == ["US", "IN", "other", "unknown", "other", "CN", "US", "IN"]
    assert [row["split"] for row in rows] == [*["train"] * 6, "dev", "test"]
    assert [row["text"] for row in rows[:2]] == ['"Never closed', 'He said "no".']
    assert columns(read_rows(tmp_path / "prepared" / "unused.jsonl"), "text") == [("Nine",)]
    assert len(prepare("common-voice", source, "--resplit")) == 9


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.csv", f'label,accent\n"{INDIAN}",South-Asia\nMandarin,CN\n'),
        ("map.csv", f"\ufeffMy labels\r\n\r\nAccent;Label\r\nSouth-Asia;{INDIAN}\r\nCN;mandarin\r\n"),
        ("map.tsv", f"{INDIAN}\tSouth-Asia\nMANDARIN\tCN"),
        ("map.yaml", f"{INDIAN}: South-Asia\nCN: [Mandarin]\n"),
        ("map.json", json.dumps({INDIAN: "South-Asia", "Mandarin": "CN"})),
    ],
)
def test_accent_maps_as_people_write_them(prepare, tmp_path, name, text):
    source = common_voice(tmp_path / "cv", {"validated.tsv": [("a", "One", INDIAN), ("b", "Two", "Mandarin")]})
    rows = prepare("common-voice", source, "--accent-map", write_files(tmp_path, {name: text}) / name)
    assert [row["accent"] for row in rows] == ["South-Asia", "CN"]


def test_both_arctic_corpora_in_one_folder_share_no_speaker_or_sentence(cli, prepare, tmp_path):
    prompts = {f"arctic_a{number:04}": f"Sentence {letter}." for number, letter in enumerate("abcdefghijklmnopqrst")}
    for name, text in prompts.items():
        for speaker in ("BWC", "LXC", "NCC", "TXHC"):
            write_noise(tmp_path / "l2" / speaker / "wav" / f"{name}.wav", 0.5)
            write_files(tmp_path / "l2" / speaker, {f"transcript/{name}.txt": text})
        for speaker in ("bdl", "clb", "rms", "slt"):
            write_noise(tmp_path / "cmu" / f"cmu_us_{speaker}_arctic" / "wav" / f"{name}.wav", 0.5)
    write_noise(tmp_path / "l2" / "suitcase_corpus" / "wav" / "bwc.wav")
    listing = "".join(f'( {name} "{text}" )\n' for name, text in {**prompts, "arctic_b0001": "No audio."}.items())
    for folder in (tmp_path / "cmu").iterdir():
        write_files(folder, {"etc/txt.done.data": listing})
    prepare("l2-arctic", tmp_path / "l2")
    rows = prepare("CMU_Arctic", tmp_path / "cmu")
    assert set(columns(rows, "accent", "split")) == {(a, s) for a in ("US", "CN") for s in ("train", "dev", "test")}
    for key in ("speaker", "text"):
        assert len(set(columns(rows, key, "split"))) == len(set(columns(rows, key)))
    assert len(rows) + len(read_rows(tmp_path / "prepared" / "unused.jsonl")) == 8 * len(prompts) + 1
    assert cli("check", tmp_path / "prepared")[0] == 0
    assert len(prepare("cmu-arctic", tmp_path / "cmu", "--split-by", "speaker", out=tmp_path / "all")) == 80


def test_speech_accent_archive(prepare, tmp_path):
    table = (
        "age,birthplace,filename,native_language,country,file_missing?,,\n"
        '30,"ohio, usa",english1,english,usa,FALSE,,\n40,leeds,english2,english,uk,FALSE,,\n'
        "25,beijing,mandarin1,mandarin,china,FALSE,,\n22,delhi,hindi1,hindi,india,FALSE,,\n"
        "22,pune,hindi2,hindi,india,TRUE,,\n"
    )
    source = write_files(tmp_path / "saa", {"speakers_all.csv": table, "reading-passage.txt": "Please call\nStella."})
    for name in ("english1", "english2", "mandarin1", "hindi1"):
        write_noise(source / "recordings" / "recordings" / f"{name}.mp3")
    rows = prepare("speech-accent-archive", source)
    assert columns(rows, "speaker", "accent") == [
        ("english1", "US"),
        ("english2", "other"),
        ("hindi1", "IN"),
        ("mandarin1", "CN"),
    ]
    assert {row["text"] for row in rows} == {"Please call Stella."}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("libri-speech", "Did you mean librispeech?"),
        ("l2-arctic --download", "get it from https://"),
        ("librispeech", "Pass --download"),
        ("librispeech --download --part train", "has no part 'train'"),
        ("librispeech corpus.tar.gz", "Unpack it"),
        ("common-voice .", "holds no validated.tsv"),
        ("librispeech . --column text=Said", "--column does not apply"),
        ("folder . --split 80/30", "add up to 100"),
    ],
)
def test_mistakes_name_their_remedy(refused, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in refused(*arguments.split())


@pytest.mark.parametrize(
    ("kind", "source", "clips"),
    [
        ("common-voice", "common-voice-6.1", {"US": 35, "IN": 5, "other": 10, "unknown": 50}),
        ("speechocean762", "speechocean762", {"CN": 12}),
        ("librispeech", "librispeech", {"US": 3}),
        ("lhotse", "lhotse-cuts", {"unknown": 1}),
    ],
)
def test_real_samples_are_prepared_checked_and_trained_on(cli, prepare, formats, tmp_path, kind, source, clips):
    assert Counter(row["accent"] for row in prepare(kind, formats / source)) == clips
    assert cli("check", tmp_path / "prepared")[0] == 0
    settings = [f"data={{source: {next(iter(clips))}, target: []}}", "objectives.adversarial.weight=0"]
    settings += ["selection.rule=last", "trainer.max_steps=2"]
    assert cli(*train_arguments(tmp_path / "prepared", tmp_path / "run", *settings))[0] == 0


def test_real_untranscribed_audio_joins_a_corpus_as_its_target(cli, prepare, formats, tmp_path):
    prepare("librispeech", formats / "librispeech")
    prepare("folder", formats / "audio", "--accent", "CN", "--channels", "split")
    rows = [row for row in prepared_rows(tmp_path / "prepared") if row["accent"] == "CN"]
    assert Counter(row.get("channel") for row in rows) == {0: 4, 1: 4, None: 1}
    arguments = train_arguments(tmp_path / "prepared", tmp_path / "run", "selection.rule=last", "trainer.max_steps=2")
    assert cli(*arguments)[0] == 0


def test_children_stay_unless_filtered(prepare, formats):
    rows = prepare("speechocean762", formats / "speechocean762")
    assert {row["speaker"] for row in rows if row["split"] == "test"} == {"0003", "0044"}
    adults = prepare("speechocean762", formats / "speechocean762", "--min-age", 18)
    assert {row["speaker"] for row in adults} == {"0036", "0135"}


@pytest.mark.parametrize(("kind", "source"), [("kaldi", "kaldi-piped"), ("lhotse", "lhotse-commands")])
def test_real_samples_with_commands_are_refused(refused, formats, kind, source):
    message = refused(kind, formats / source)
    assert "shell command" in message and "--allow-commands" in message
