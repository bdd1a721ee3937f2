"""A database's own files are never read as data, or written over."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pymongo.errors import OperationFailure

import docstore
from docstore import BadInput
from tests import forked
from tests.support import by_key, total

FILES = ["shop.json", "shop.json-wal", "shop.json-shm"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sales.jsonl").write_text('{"k": "a", "v": 1}\n')


@pytest.fixture(params=["docstore", "sqlite3"])
def open_database(request):
    """After the test, it must still have its locks."""
    if request.param == "docstore":
        database = docstore.connect(FILES[0])
        database.c.insert_one({})
    else:
        database = sqlite3.connect(FILES[0])
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE c (a)")
    with closing(database):
        yield
        for name in FILES[0], FILES[2]:
            lock = f"import fcntl as f; f.lockf(open({name!r}, 'r+'), f.LOCK_EX | f.LOCK_NB)"
            done = subprocess.run([sys.executable, "-c", lock], capture_output=True, text=True)
            assert "BlockingIOError" in done.stderr


def test_a_database_is_left_out_of_a_folder_and_refused_by_name(open_database):
    for number, name in enumerate(FILES):
        Path(f"hard{number}.csv").hardlink_to(name)
        Path(f"soft{number}.log").symlink_to(name)
    for pattern in ".", "*":
        assert list(docstore.scan(pattern).find()) == [{"k": "a", "v": 1}]
    for name in ["shop.*", *set(Path().iterdir()) - {Path("sales.jsonl")}]:
        with pytest.raises(BadInput, match=r"SQLite database.*docstore\.connect"):
            docstore.scan("sales.jsonl", name)


def test_a_closed_database_is_left_out_too():
    docstore.connect("shop.db").close()
    assert docstore.scan(".").count_documents({}) == 1


def test_a_file_that_this_process_is_writing_is_read():
    for mode in "a", "a+":
        with Path("sales.jsonl").open(mode):
            assert docstore.scan(".").count_documents({}) == 1


def test_a_folder_of_parts_never_replaces_a_database(open_database):
    Path("out").mkdir()
    Path("out/part-r-00000").hardlink_to(FILES[0])
    for name in "out", "shop.json-journal":
        with pytest.raises(OperationFailure, match="SQLite database"):
            docstore.scan("sales.jsonl").map_reduce(
                by_key, total, {"folder": name, "overwrite": True}
            )


@pytest.mark.parametrize(
    "command",
    [
        "aggregate [] -c c --db shop.json -o shop.json",
        "aggregate [] sales.jsonl -o shop.json",
        "aggregate shop.json sales.jsonl",
        "export -c c --db shop.json --format jsonl -o shop.json-wal",
        "import shop.json --db shop.json",
        "run link.py --db shop.json",
        "mapreduce link.js -c c --db shop.json",
        "streaming -input shop.json -output out -mapper cat",
        "streaming -input sales.jsonl -output out -mapper cat -files shop.json",
    ],
)
def test_a_command_refuses_a_database_for_a_file(command):
    with docstore.connect("shop.json") as database:
        database.c.insert_one({"_id": 1})
    for name in "link.py", "link.js":
        Path(name).symlink_to("shop.json")
    done = forked.command(*command.split())
    # A database is a fair source for an import, though not for one into itself.
    cause = "imported into itself" if command.startswith("import") else "is a SQLite database"
    assert (done.returncode, cause in done.stderr) == (1, True)
    with docstore.connect("shop.json") as database:
        assert list(database.c.find()) == [{"_id": 1}]


@pytest.mark.parametrize("pattern", ["*", "**"])
def test_a_glob_passes_over_a_folder_that_holds_only_a_database(tmp_path, pattern):
    (data := tmp_path / "data" / "db").mkdir(parents=True)
    (data.parent / "a.jsonl").write_text("{}")
    docstore.connect(data / "x.db").close()
    assert docstore.scan(data.parent / pattern).count_documents({}) == 1
