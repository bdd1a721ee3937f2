"""A read sees its files as they were at its start, or fails."""

import gzip
import io
import json
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import bson
import fastavro
import pyarrow
import pyarrow.parquet
import pytest
import xopen

import docstore
from docstore import BadInput, emit
from docstore.backends.files.local_files import snapshots_of
from tests.clusters import USES_THE_CLUSTER
from tests.support import as_dict, first, listed, output_of

ROWS = 3000
AVRO = {"type": "record", "name": "Row", "fields": [{"name": "text", "type": "string"}]}


def lines(texts):
    return "".join(f"{text}\n" for text in texts).encode()


def documents(texts):
    return [{"text": text} for text in texts]


def parquet(texts):
    table, file = pyarrow.Table.from_pylist(documents(texts)), io.BytesIO()
    pyarrow.parquet.write_table(table, file, row_group_size=500, compression="none")
    return file.getvalue()


def avro(texts):
    file = io.BytesIO()
    fastavro.writer(file, AVRO, documents(texts), sync_interval=500, sync_marker=b"m" * 16)
    return file.getvalue()


FORMATS = {
    "a.log": lines,
    "a.log.gz": lambda texts: gzip.compress(lines(texts), mtime=0),
    "a.jsonl": lambda texts: lines(map(json.dumps, documents(texts))),
    "a.json": lambda texts: json.dumps(documents(texts)).encode(),
    "a.bson": lambda texts: b"".join(map(bson.encode, documents(texts))),
    "a.csv": lambda texts: lines(["text", *texts]),
    "a.parquet": parquet,
    "a.avro": avro,
}


def words(word, count=ROWS):
    return [f"{word}{n:05}" for n in range(count)]


def written(path, texts):
    path.write_bytes(FORMATS[path.name](texts))
    return path


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def replace(path, encoded):
    path.with_name(".new").write_bytes(encoded(words("new")))
    path.with_name(".new").replace(path)


def overwrite(path, data, offset=0):
    """In place, and with the old time put back, as `rsync --inplace` does."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "replaced": replace,
    "removed": lambda path, _: path.unlink(),
    "truncated": lambda path, _: os.truncate(path, path.stat().st_size // 2),
    "rewritten": lambda path, encoded: overwrite(path, encoded(words("new"))),
    "regrown": lambda path, encoded: path.write_bytes(encoded(words("new", 2 * ROWS))),
    "edited and grown": lambda path, encoded: path.write_bytes(
        encoded([*words("old", 2000), "new02000", *words("old", 2 * ROWS)[2001:]])
    ),
}


def texts_around(change, cursor):
    yield next(cursor)["text"]
    change()
    yield from (each["text"] for each in cursor)


def job_around(change, path, **options):
    """The texts that a job reads, if `change` happens at once. Each worker may repeat it."""

    def map(this):
        if not (mark := Path(path).with_name(".changed")).exists():
            change()
            mark.touch()
        emit(0, this.text)

    return as_dict(docstore.scan(path).map_reduce(map, listed, **options))[0]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", FORMATS)
def test_a_cursor_gives_the_old_file_or_fails(tmp_path, name, change):
    path, seen = written(tmp_path / name, words("old")), []
    changing = partial(CHANGES[change], path, FORMATS[name])
    with suppress(BadInput):
        seen += texts_around(changing, docstore.scan(path).find())
        assert len(seen) == ROWS
    assert seen == words("old", max(1, len(seen)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "where", ["here", "workers", pytest.param("cluster", marks=USES_THE_CLUSTER)]
)
def test_a_job_fails_on_a_large_file_with_one_byte_changed(tmp_path, where, request):
    path = written(tmp_path / "a.log", [each + " " * 4000 for each in words("old")])
    options = {"workers": 1 if where == "here" else 2}
    if where == "cluster":
        options = {"executor": request.getfixturevalue("cluster").client}
    with pytest.raises(BadInput, match=r"a\.log"):
        job_around(partial(overwrite, path, b"x", path.stat().st_size - 20_000), path, **options)


@pytest.mark.parametrize("half", [0, 3], ids=["at a record's end", "within a record"])
@pytest.mark.parametrize("name", ["a.log", "a.jsonl", "a.bson", "a.csv", "a.avro"])
def test_an_appended_file_gives_the_records_that_it_had(tmp_path, name, half, how):
    old, more = (FORMATS[name](words("old", count)) for count in (ROWS, ROWS + 9))
    if name == "a.avro":
        more = old + avro(["new"])[len(avro([])) :]
    (path := tmp_path / name).write_bytes(more[: len(old) + half])
    grow = partial(overwrite, path, more[len(old) + half :], len(old) + half)
    assert job_around(grow, path, **how) == words("old")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize(("more", "last"), [("", ["end"]), ("\nx\n", ["end"]), ("less\n", [])])
def test_a_last_line_with_no_end_counts_unless_it_goes_on(tmp_path, more, last, encoding):
    (path := tmp_path / "a.log").write_text(lines(words("old")).decode() + "end", encoding)
    cursor = docstore.scan(path, encoding=encoding).find()
    grow = partial(append, path, more.encode(encoding))
    assert list(texts_around(grow, cursor)) == words("old") + last


@pytest.mark.parametrize("name", ["a.log.gz", "a.log.zst"])
def test_a_compressed_file_that_is_being_written_gives_its_whole_lines(tmp_path, name):
    opener = gzip.open if name.endswith(".gz") else xopen.zstd.open
    with (path := tmp_path / name).open("wb", buffering=0) as raw, opener(raw, "wb") as file:
        file.write(lines(words("old")) + b"ha")
        file.flush()
        cursor = docstore.scan(path).find()
        found = texts_around(lambda: (file.write(b"lf\n"), file.flush()), cursor)
        assert list(found) == words("old")


def test_every_input_is_taken_at_the_start(tmp_path):
    for name in "a.log", "b.log", "c.log":
        (tmp_path / name).write_text(f"{name}\n")

    def map(this):
        for name in "b.log", "c.log":
            append(tmp_path / name, b"late\n")
        emit(this.text, 1)

    inputs = [(docstore.scan(tmp_path / each), map) for each in ("[ab].log", "c.log")]
    assert list(as_dict(docstore.map_reduce(inputs, first, workers=1))) == [
        "a.log",
        "b.log",
        "c.log",
    ]


def test_a_scan_that_is_used_again_reads_the_files_as_they_are_then(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.log").write_text("one\n")
    scans = [docstore.scan(each) for each in (".", "*.log")]
    assert [each.distinct("text") for each in scans] == [["one"]] * 2
    Path("a.log").unlink()
    monkeypatch.chdir("/")
    with pytest.raises(BadInput, match="no file matches"):
        scans[1].find_one()
    (tmp_path / "b.log").write_text("two\n")
    assert [each.find_one() for each in scans] == [{"file": "b.log", "line": 1, "text": "two"}] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_a_cluster_reads_a_copy_unless_it_differs(cluster, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for folder in tmp_path, cluster.folder:
        written(folder / name, words("old"))
    job = partial(job_around, int, f"/proc/self/cwd/{name}", executor=cluster.client)
    assert job() == words("old")
    written(cluster.folder / name, words("new"))
    with pytest.raises(BadInput, match="put the file at that path on every machine"):
        job()


@pytest.mark.parametrize(
    ("change", "found"), [("echo lf >>", "one\t\ntwo\t\n"), ("echo other >", None)]
)
def test_streaming_takes_its_input_at_the_start(tmp_path, change, found):
    (tmp_path / "a.log").write_text("one\n")
    (tmp_path / "b.log").write_text("two\nha")
    mapper = shlex.join(["sh", "-c", f"cat; {change} b.log"])
    flags = ["-input", "*.log", "-output", "out", "-mapper", mapper, "--workers", "1"]
    command = [sys.executable, "-m", "docstore", "streaming", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if found:
        assert (tmp_path / "out" / "part-r-00000").read_text() == found
    else:
        assert "b.log: it was cut short or rewritten" in done.stderr
        assert not (tmp_path / "out").exists()


def test_an_import_into_a_server_needs_its_file_no_more_once_it_drops(
    script, tmp_path, database_uri
):
    written(tmp_path / "a.jsonl", words("old"))
    source = """
        import os, sys, pymongo.monitoring, docstore.cli.commands

        class Truncating(pymongo.monitoring.CommandListener):
            def started(self, event):
                if event.command_name == "drop":
                    os.truncate("a.jsonl", 0)
            succeeded = failed = started

        pymongo.monitoring.register(Truncating())
        docstore.cli.commands.app(["import", "a.jsonl", "--drop", "--db", sys.argv[1]])
    """
    output_of(script(source, database_uri))
    assert (tmp_path / "a.jsonl").read_bytes() == b""
    with docstore.connect(database_uri) as database:
        assert [each["text"] for each in database.a.find()] == words("old")


def test_a_row_that_a_buffered_writer_has_cut_is_left_out(script, tmp_path):
    writer = script("""
        import time
        with open("a.csv", "w") as file:
            print(file.write("n,amount\\n1,100\\n2,1"), file.flush(), flush=True)
            time.sleep(1)
            file.write("00\\n")
    """)
    writer.stdout.readline()
    assert {each["amount"] for each in docstore.scan(tmp_path / "a.csv").find()} == {100}


def test_a_change_of_permissions_is_no_change_of_contents(tmp_path):
    (path := tmp_path / "a.log").write_bytes(lines(["x" * 999] * 6000))
    next(cursor := docstore.scan(path).find())
    path.chmod(0o600)
    assert len(list(cursor)) == 5999


def test_logs_that_rotate_as_a_scan_starts_are_all_read(tmp_path, monkeypatch):
    def rotating(paths, folder):
        if not (tmp_path / "app.log.1").exists():
            (tmp_path / "app.log").rename(tmp_path / "app.log.1")
            (tmp_path / "app.log").write_text("new\n")
        return snapshots_of(paths, folder)

    (tmp_path / "app.log").write_text("old\n")
    monkeypatch.setattr("docstore.backends.files.patterns.snapshots_of", rotating)
    assert docstore.scan(tmp_path / "app.log*").distinct("text") == ["new", "old"]
