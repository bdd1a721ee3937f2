"""Where a file's bytes come from: compressions, archives, pipes and folders."""

import bz2
import gc
import gzip
import io
import json
import lzma
import os
import subprocess
import sys
import tarfile
import threading
import zipfile
from datetime import datetime

import bson
import cramjam
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from pymongo.errors import OperationFailure

import docstore
from docstore import BadInput, emit
from docstore.backends.files.compressions import compressing
from docstore.backends.files.contents import stem_of
from docstore.backends.files.patterns import sibling_of, snapshots_named
from tests.backends.test_changing_files import FORMATS, documents, words
from tests.support import as_dict, listed

PACKERS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: bytes(cramjam.zstd.compress(data)),
}
TEXTS = words("old", 600)
STREAMED = ["a.log", "a.jsonl", "a.json", "a.bson", "a.csv", "a.avro"]
LINE = b'{"kg": 4}\n'


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def saved(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def found(*patterns, **options):
    return list(docstore.scan(*patterns, **options).find())


def texts_of(pattern, **options):
    scanned = docstore.scan(pattern)
    return as_dict(scanned.map_reduce(lambda this: emit(0, this.text), listed, **options))[0]


def run(*arguments, **options):
    command = [sys.executable, "-m", "docstore", *arguments]
    return subprocess.run(command, capture_output=True, **options)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("name", STREAMED)
def test_a_compressed_file_of_two_streams(tmp_path, name, suffix):
    data, pack = FORMATS[name](TEXTS), PACKERS[suffix]
    saved(tmp_path, {name + suffix: pack(data[:1001]) + pack(data[1001:])})
    assert texts_of(name + suffix) == TEXTS


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_that_is_cut_short_or_misnamed_is_refused(tmp_path, suffix):
    data = FORMATS["a.jsonl"](TEXTS)
    for content in PACKERS[suffix](data)[:-9], data:
        saved(tmp_path, {f"a.jsonl{suffix}": content})
        with pytest.raises(BadInput, match=rf"a\.jsonl{suffix}: it is not a whole \w+ file"):
            found(f"a.jsonl{suffix}")


@pytest.mark.parametrize("suffix", ["", *PACKERS])
def test_what_is_written_is_compressed_as_its_name_says(suffix):
    with open(name := f"a.json{suffix}", "wb") as file:
        with compressing(file, name) as out:
            out.write(LINE)
        assert not file.closed
    assert found(name) == [{"kg": 4}]


@pytest.mark.parametrize("name", FORMATS)
def test_a_zip_holds_any_format(tmp_path, name):
    saved(tmp_path, {"a.zip": zipped({f"export/{name}": FORMATS[name](TEXTS)})})
    assert texts_of("a.zip", workers=2) == TEXTS


def test_a_zip_is_read_as_a_folder_is(tmp_path, cluster):
    others = ["__MACOSX/d/._a.log", "d/.DS_Store", "d/a.metadata.json.gz", "d/_SUCCESS", "e/"]
    members = {"d/b.log": "two", "d/a.log": "one"} | dict.fromkeys(others, "\0")
    saved(tmp_path, {"in/a.zip": zipped(members)})
    assert found("in") == [
        {"file": "in/a.zip/d/a.log", "line": 1, "text": "one"},
        {"file": "in/a.zip/d/b.log", "line": 1, "text": "two"},
    ]
    assert texts_of("in/*.zip", executor=cluster.client) == ["one", "two"]


def test_members_are_chosen_by_name_folder_or_glob(tmp_path):
    saved(tmp_path, {"a.zip": zipped({"README": "Hello", "d/a.json": LINE})})
    with pytest.raises(OperationFailure, match=r"different formats.*'a\.zip/\*\*/\*\.json"):
        found("a.zip")
    for members in "d/a.json", "d/", "*.json", "**/*.json*":
        assert found(f"a.zip/{members}") == [{"kg": 4}]
    with pytest.raises(OperationFailure, match=r"matches \*\.csv; it has README, d/a\.json"):
        found("a.zip/*.csv")


def flipped(archive, offset, bit):
    """Change one bit of the first entry in the archive's directory."""
    damaged = bytearray(archive)
    damaged[archive.index(b"PK\x01\x02") + offset] ^= bit
    return bytes(damaged)


STORED = zipped({"a.json": LINE}, zipfile.ZIP_STORED)
BAD_ARCHIVES = {
    "a.zip: it is not a whole zip archive": STORED[:-30],
    "a.zip/a.json: it is not a whole member.*CRC": STORED.replace(b": 4}", b": 5}"),
    "a.zip/a.json: it is encrypted": flipped(STORED, 8, 1),
    "a.zip/b.zip: it is an archive within an archive": zipped({"b.zip": STORED}),
    "a.zip/a.json: .*other than Deflate": zipped({"a.json": LINE}, zipfile.ZIP_BZIP2),
    "a.zip/a.json, line 2: bad JSON": zipped({"a.json": LINE + b'{"kg": }\n'}),
    "a.zip/a.log, line 1: .*over 16 MiB": zipped({"a.log": b"x" * 20_000_000}),
    "a.zip has no file to read": zipped({}),
}


@pytest.mark.parametrize("message", BAD_ARCHIVES)
def test_a_bad_archive_is_refused(tmp_path, message):
    saved(tmp_path, {"a.zip": BAD_ARCHIVES[message]})
    with pytest.raises(OperationFailure, match=message):
        found("a.zip")


@pytest.mark.parametrize(
    ("offset", "bit"),
    [
        pytest.param(33, 1, id="a comment's length takes in the next entry"),
        pytest.param(46, 64, id="a name becomes that of a hidden file"),
    ],
)
def test_a_damaged_directory_loses_no_member(tmp_path, offset, bit):
    saved(tmp_path, {"a.zip": flipped(zipped({"n.json": LINE, "o.json": LINE}), offset, bit)})
    with pytest.raises(BadInput, match=r"a\.zip: it is not a whole zip archive"):
        found("a.zip")


def test_a_streaming_job_takes_any_source(tmp_path):
    files = {f"a{suffix}": pack(suffix.encode()) for suffix, pack in PACKERS.items()}
    saved(tmp_path, files | {"a.zip": zipped({"a": ".zip"})})
    run("streaming", "-input", "a.*,-", "-output", "out", "-mapper", "cat", input=b"piped")
    lines = (tmp_path / "out/part-r-00000").read_text().split()
    assert lines == [".bz2", ".gz", ".xz", ".zip", ".zst", "piped"]


@pytest.mark.parametrize(
    ("arguments", "data"),
    [(["-"], LINE), (["/dev/stdin"], LINE), (["-", "--format", "csv"], b"kg\n4\n")],
)
def test_standard_input_is_read_and_leaves_nothing(tmp_path, arguments, data):
    (tmp_path / "tmp").mkdir()
    variables = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    done = run("aggregate", "[]", *arguments, input=data, env=variables)
    assert json.loads(done.stdout) == {"kg": 4}
    assert not list((tmp_path / "tmp").iterdir())


def test_standard_input_is_named_in_an_error():
    done = run("aggregate", "[]", "-", input=LINE + b"{oops\n")
    assert b"standard input, line 2: bad JSON" in done.stderr


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.log.gz", "a.parquet"])
def test_a_named_pipe_is_kept_for_as_long_as_its_scan(tmp_path, monkeypatch, cluster, name):
    (spools := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(spools))
    os.mkfifo(name)
    threading.Thread(target=(tmp_path / name).write_bytes, args=[FORMATS[name](TEXTS)]).start()
    scanned = docstore.scan(name)
    for options in {"workers": 2}, {"executor": cluster.client}:
        results = scanned.map_reduce(lambda this: emit(0, this.text), listed, **options)
        assert as_dict(results) == {0: TEXTS}
    cursor = scanned.find({}, {"text": 1})
    del scanned, results
    assert list(cursor) == documents(TEXTS)
    del cursor
    gc.collect()
    assert not list(spools.glob("*/pipe"))


@pytest.mark.parametrize("end", [".1", ".2.gz", "-20240101", ".2024-01-01", ".2024-01-01_13.zst"])
def test_rotated_logs_keep_their_format(tmp_path, end):
    pack = PACKERS.get(os.path.splitext(end)[1], bytes)
    saved(tmp_path, {"app.jsonl": LINE, f"app.jsonl{end}": pack(LINE)})
    assert found("app.jsonl*") == [{"kg": 4}] * 2
    assert stem_of(f"logs/App.v2.jsonl{end}") == "App.v2"


@pytest.mark.parametrize("pattern", ["d", "d/*", "d/a.*"])
@pytest.mark.parametrize("other", ["d/a.txt", "d/a.csv"])
def test_formats_are_mixed_only_when_each_is_named(tmp_path, pattern, other):
    saved(tmp_path, {"d/a.json": LINE, other: b"kg\n5\n"})
    with pytest.raises(OperationFailure, match="different formats"):
        found(pattern)
    assert found("d/a.json", other)[0] == {"kg": 4}
    assert len(found(pattern, format="text")) == 3


def test_a_tools_own_files_are_left_out_but_not_a_collection(tmp_path):
    saved(tmp_path, {"d/_User.bson": bson.encode({"a": 1}), "d/_SUCCESS": b"", "d/_logs/a": b"x"})
    assert found("d") == found("d/*") == [{"a": 1}]


@pytest.mark.parametrize("pattern", ["t", "t/*/*/*.parquet"])
def test_pyarrows_partitioned_folder_keeps_its_columns(pattern, how):
    rows = [
        {"v": 1, "year": 2020, "town": "a/b =c"},
        {"v": 2, "year": 2021, "town": "São"},
        {"v": 3, "year": None, "town": "7"},
    ]
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_to_dataset(table, "t", partition_cols=["year", "town"])
    scanned = docstore.scan(pattern)
    assert list(scanned.find()) == rows
    assert scanned.count_documents({"year": 2020}) == 1
    results = scanned.map_reduce(lambda this: emit(this.town, this.v), listed, **how)
    assert set(as_dict(results)) == {"a/b =c", "São", "7"}


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["-1", "2"], [-1, 2]),
        (["1", "2.5"], [1.0, 2.5]),
        (["01234", "99"], ["01234", "99"]),
        (["false", "true"], [False, True]),
        (["2024-01-02", "2024-01-03 04%3A05"], [datetime(2024, 1, 2), datetime(2024, 1, 3, 4, 5)]),
        (["2024-13-01", "2025-01-01"], ["2024-13-01", "2025-01-01"]),
    ],
)
def test_a_folders_key_has_one_type(tmp_path, texts, values):
    saved(tmp_path, {f"k={text}/a.csv": b"kg\n4\n" for text in texts})
    assert repr([each["k"] for each in found(".")]) == repr(values)


def test_folders_add_columns_to_workbooks_and_patterns(tmp_path):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in ["kg"], [4]:
        book.active.append(row)
    book.save(file)
    saved(tmp_path, {"a.zip": zipped({"k=1/a.xlsx": file.getvalue()}), "d/k=1/a.log": b"4\n"})
    assert found("a.zip") == found("d", pattern=r"(?P<kg>\d+)") == [{"kg": 4, "k": 1}]
    saved(tmp_path, {"a.json": file.getvalue(), "a.xlsx": b"%PDF-1.7"})
    for name, message in {"a.json": "--format xlsx", "a.xlsx": "it is a PDF"}.items():
        with pytest.raises(BadInput, match=message):
            found(name)


def test_only_folders_below_the_one_named_add_columns_and_a_field_wins(tmp_path):
    members = {"kg=9/day=2/a.json": LINE}
    saved(tmp_path / "run=1", members)
    saved(tmp_path, {"a.zip": zipped(members)})
    assert found("run=1") == found("a.zip") == [{"kg": 4, "day": 2}]
    assert found("run=1/kg=9/day=2/a.json") == [{"kg": 4}]


BINARIES = {
    "compressed with gzip; add .gz": gzip.compress(LINE, mtime=0),
    "compressed with bzip2": bz2.compress(LINE),
    "compressed with xz": lzma.compress(LINE),
    "compressed with Zstandard": PACKERS[".zst"](LINE),
    "a zip archive": STORED,
    "an image": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "a PDF": b"%PDF-1.7\n%\xe2\xe3\n",
    "old Office file": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16),
    "a tar archive": tarfile.TarInfo("a.json").tobuf(),
    "a Parquet file.*--format parquet": FORMATS["a.parquet"](["a"]),
    "BSON.*--format bson": bson.encode({"a": 1}),
}


@pytest.mark.parametrize("what", BINARIES)
@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.log", "a.avro"])
def test_a_binary_file_is_called_what_it_is(tmp_path, name, what):
    saved(tmp_path, {name: BINARIES[what]})
    with pytest.raises(BadInput, match=f"{name}: it is .*{what}"):
        found(name)


def test_unknown_bytes_are_called_binary_and_text_is_not(tmp_path):
    saved(tmp_path, {"a.log": b"\x7fELF\x02\x01\0\xb7\0", "a.csv": b"PAR1,BZh9\n1,2\n"})
    with pytest.raises(BadInput, match="binary data"):
        found("a.log")
    assert found("a.csv") == [{"PAR1": 1, "BZh9": 2}]


def test_utf16_is_not_taken_for_bson(tmp_path):
    saved(tmp_path, {"a.csv": "a上,b\n1,2\n".encode("utf-16")})
    assert found("a.csv", encoding="utf-16") == [{"a上": 1, "b": 2}]
    with pytest.raises(BadInput, match="--encoding"):
        found("a.csv")


def test_compressed_parquet_is_refused(tmp_path):
    saved(tmp_path, {"a.parquet.gz": gzip.compress(FORMATS["a.parquet"](["a"]))})
    with pytest.raises(BadInput, match="unpack it first"):
        found("a.parquet.gz")


@pytest.mark.parametrize("pattern", ["dump", "a.zip"])
def test_a_file_has_siblings_wherever_it_is(tmp_path, pattern):
    files = {"dump/a.bson": b"", "dump/a.metadata.json.gz": b"about"}
    saved(tmp_path, files | {"a.zip": zipped(files)})
    [snapshot] = snapshots_named([pattern])
    with sibling_of(snapshot, "a.metadata.json").open() as stream:
        assert stream.read() == b"about"
    assert sibling_of(snapshot, "b.metadata.json") is None


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_later_stream_that_is_damaged_is_not_taken_for_the_end(tmp_path, suffix):
    stream, path = PACKERS[suffix](LINE), tmp_path / f"a.jsonl{suffix}"
    path.write_bytes(stream * 3)
    assert len(found(path)) == 3
    path.write_bytes(stream + b"X" + stream[1:] + stream)
    with pytest.raises(BadInput, match="not a whole"):
        found(path)


def test_zeros_may_pad_the_streams_of_xz(tmp_path):
    saved(tmp_path, {"a.jsonl.xz": (lzma.compress(LINE) + bytes(4)) * 2})
    assert len(found(tmp_path / "a.jsonl.xz")) == 2


@pytest.mark.parametrize("text", [LINE * 2, b"[%b,%b]\n" % (LINE, LINE)])
def test_json_in_a_markdown_fence(tmp_path, text):
    saved(tmp_path, {"a.json": b"```json\n%b```\n" % text})
    assert found(tmp_path / "a.json") == [{"kg": 4}] * 2


def test_the_checksums_that_spark_puts_in_parquet_are_verified(tmp_path):
    path, table = tmp_path / "a.parquet", pyarrow.table({"s": ["town"]})
    pyarrow.parquet.write_table(table, path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(b"town", b"gown"))
    with pytest.raises(BadInput, match="checksum"):
        found(path)
