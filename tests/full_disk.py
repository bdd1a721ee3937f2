"""Make each kind of write on a small disk, with ever more room, until it fits.

Run as `python -m tests.full_disk DISK SCRATCH GROWTH`. It prints how often each kind failed.
"""

import io
import json
import os
import shutil
import sys
from contextlib import closing, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

from pymongo.errors import OperationFailure

import docstore
from docstore.cli.commands import app
from tests import crashing_writer
from tests.store.copies import CHUNK, FORMATS, check_columns, contents
from tests.support import by_key, first, numbers, total

PAGE = 4096
ORDERS = FORMATS.parent / "orders.jsonl"


def command(*arguments):
    def run(db):
        with redirect_stderr(said := io.StringIO()), redirect_stdout(io.StringIO()):
            try:
                app.main(list(map(str, arguments)), standalone_mode=False)
            except SystemExit:
                raise OperationFailure(said.getvalue()) from None

    return run


def in_a_file(name, write):
    def run(db):
        with docstore.connect(name) as other:
            write(db, other)

    return run


def by_id(this):
    yield this._id, "x" * 40


WRITES = {
    **{
        f"step {step}": partial(crashing_writer.write, step=step)
        for step in (15, 16, 18, 19, 20, 23, 26, 27, 28, 29, 44)
    },
    "index": lambda db: db.wide.create_index("v"),
    "drop": lambda db: db.wide.drop(),
    "rename": lambda db: db.c.rename("latest", dropTarget=True),
    "new chunk": lambda db: db.more.insert_many(numbers(CHUNK + 1)),
    "spill": lambda db: db.wide.map_reduce(by_id, first, "spilt", workers=1, memory="64KB"),
    "first refresh": lambda db: db.wide.map_reduce(by_id, first, "kept", incremental=True),
    "refresh into another file": in_a_file(
        "old.db", lambda db, old: db.wide.map_reduce(by_key, total, old.kept, incremental=True)
    ),
    "migration": in_a_file("old.db", lambda db, old: old.orders.insert_one({"_id": 99})),
    "backup": lambda db: db.backup("backup.db"),
    "folder": lambda db: db.wide.map_reduce(by_id, first, {"folder": "parts", "overwrite": True}),
    "import": command("import", ORDERS, "--db", "a.db"),
    "export": command("export", "--db", "a.db", "-c", "wide", "-o", "wide.csv.gz"),
    "parquet": command("export", "--db", "a.db", "-c", "wide", "-o", "wide.parquet"),
    "streaming": command("streaming", "-input", ORDERS, "-output", "streamed", "-mapper", "cat"),
}


def prepare(folder):
    folder.mkdir()
    os.chdir(folder)
    shutil.copy(FORMATS / "2.db", "old.db")
    Path("wide.parquet").write_text("an earlier export")
    with docstore.connect("a.db") as db:
        db.wide.insert_many(numbers(CHUNK))
        for step in range(crashing_writer.KINDS):
            crashing_writer.write(db, step)
        db.wide.update_many({"_id": {"$lt": 50}}, {"$inc": {"v": 1}})
        db.c.insert_one({"n": 100, "step": 1})
        db.c.map_reduce(crashing_writer.by_batch, total, {"folder": "parts"})


def state():
    """What every file here holds. Hidden files count, as a failure must leave no draft."""

    def held(path):
        if path.suffix == ".db":
            with docstore.connect(path) as db:
                check_columns(db.wide, ["k", "v"])
                return contents(db)
        return list(docstore.scan(path).find()) if path.suffix == ".gz" else path.read_bytes()

    files = (each for each in Path().rglob("*") if each.is_file() and ".db-" not in each.name)
    return {path: held(path) for path in files}, sorted(Path().glob("*/"))


def restore(original, folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(original, folder)
    os.chdir(folder)


def failures_of(write, original, disk, growth):
    restore(original, disk / "work")
    before = state()
    restore(original, disk / "work")
    with docstore.connect("a.db") as db:
        write(db)
    after, failures, room = state(), 0, 0
    assert after != before
    while True:
        restore(original, disk / "work")
        with closing(docstore.connect("a.db")) as db:
            with (ballast := disk / "ballast").open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - room)
            try:
                write(db)
            except (OperationFailure, OSError) as error:
                if "full" not in str(error) and "space" not in str(error):
                    raise
            else:
                ballast.unlink()
                assert state() == after
                return failures
            ballast.unlink()
            assert state() == before, f"with {room} bytes free"
            write(db)
        assert state() == after, f"after a failure with {room} bytes free"
        failures, room = failures + 1, max(room + PAGE, int(room * growth) // PAGE * PAGE)


def main(disk, scratch, growth):
    prepare(original := Path(scratch, "original"))
    for name, write in WRITES.items():
        print(json.dumps([name, failures_of(write, original, Path(disk), float(growth))]))


if __name__ == "__main__":
    main(*sys.argv[1:])
