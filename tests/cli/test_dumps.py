"""Importing a whole database: a dump's folder, its archive, a server or another file."""

import gzip
import json
from pathlib import Path

import bson
import pytest

import docstore
from tests.cli.test_cli import error, folder, output, run  # noqa: F401

UNIQUE = {"v": 2, "key": {"email": 1.0}, "name": "email_1", "unique": True, "ns": "app._User"}
TEXT = {"v": 2, "key": {"_fts": "text", "_ftsx": 1}, "name": "bio_text", "weights": {"bio": 1}}
APP = {
    "_User": ([{"_id": 1, "email": "a"}, {"_id": 2, "email": "b"}], {"indexes": [UNIQUE, TEXT]}),
    "a/b c": ([{"_id": n} for n in range(3)], {}),
    "empty": ([], {}),
}
END = b"\xff" * 4


def dump(path, collections=APP):
    Path(path).mkdir(parents=True)
    for name, (documents, about) in collections.items():
        escaped = name.replace("/", "%2F")
        Path(path, f"{escaped}.bson").write_bytes(b"".join(map(bson.encode, documents)))
        Path(path, f"{escaped}.metadata.json").write_text(json.dumps(about))


def archive(databases):
    """Each document has a segment of its own, so that the collections are interleaved."""
    held = [({"db": db, "collection": x}, *own[x]) for db, own in databases.items() for x in own]
    parts = [b"\x6d\xe2\x99\x81", bson.encode({"version": "0.1"})]
    parts += [bson.encode(names | {"metadata": json.dumps(about)}) for names, _, about in held]
    for number in range(4):
        for names, documents, _ in held:
            header = bson.encode(names | {"EOF": number == 3})
            parts += [END, header, *map(bson.encode, documents[number : number + 1])]
    return b"".join([*parts, END])


def assert_is_the_app(db):
    assert {name: db[name].find().to_list() for name in db.list_collection_names()} == {
        name: documents for name, (documents, _) in APP.items()
    }
    assert db["_User"].index_information()["email_1"]["unique"]


@pytest.mark.parametrize("source", ["dump", "dump/app", "app.archive", "app.archive.gz"])
def test_a_dump_keeps_every_collection_and_names_the_index_that_it_cannot_build(source):
    own = {"system.version": ([{"_id": "x"}], {})}
    dump("dump/app")
    dump("dump/admin", own)
    Path("app.archive").write_bytes(data := archive({"app": APP, "admin": own}))
    Path("app.archive.gz").write_bytes(gzip.compress(data))
    assert "index bio_text of _User was not built" in run("import", source, "--db", "a.db").stderr
    with docstore.connect("a.db") as db:
        assert_is_the_app(db)
    assert output("schema", "a.db")[0] == {"collection": "_User", "documents": 2}
    assert {row["collection"] for row in output("schema", source)} >= set(APP)


@pytest.mark.parametrize("source", ["dump", "both.archive"])
def test_databases_and_collections_are_never_merged(source):
    dump("dump/live")
    dump("dump/trial", trial := {"_User": ([{"_id": 9}], {})})
    Path("both.archive").write_bytes(archive({"live": APP, "trial": trial}))
    assert "live" in (message := error("import", source, "--db", "a.db"))
    assert "trial" in message
    assert "would merge" in error("import", source, "--db", "a.db", "--from-db", "live", "-c", "x")
    assert not Path("a.db").exists()
    output("import", source, "--db", "a.db", "--from-db", "live", "-c", "a/b c")
    output("import", source, "--db", "a.db", "--from-db", "trial", "-c", "users")
    assert [tuple(row.values()) for row in output("schema", "a.db")] == [("a/b c", 3), ("users", 1)]


def test_a_database_is_copied_to_a_server_and_back(database_uri, server):
    dump("app")
    for source, target in ("app", "a.db"), ("a.db", database_uri), (database_uri, "b.db"):
        output("import", source, "--db", target)
    assert_is_the_app(server)
    with docstore.connect("b.db") as db:
        assert_is_the_app(db)
    assert "into itself" in error("import", "b.db", "--db", "./b.db", "--drop")


def test_an_archive_is_scanned_by_collection():
    Path("app.archive").write_bytes(archive({"app": APP}))
    assert "app._User, app.a/b c, app.empty; name one" in error("find", "app.archive")
    assert output("find", "app.archive", "-c", "a/b c") == APP["a/b c"][0]


def test_an_archive_that_is_cut_short_anywhere_is_refused():
    data = archive({"app": APP})
    for size in range(4, len(data), 7):
        Path("app.archive").write_bytes(data[:size])
        with pytest.raises(docstore.BadInput, match="cut short"):
            docstore.scan("app.archive", collection="_User").count_documents({})


@pytest.mark.parametrize("is_a_file", [True, False], ids=["file", "server"])
def test_an_import_skips_what_it_cannot_read_or_store(request, is_a_file):
    lines = ['{"_id": 1}', "{oops", '{"_id": 1}', '{"_id": [2]}', '{"_id": 3}']
    Path("c.jsonl").write_text("\n".join(lines))
    target = "a.db" if is_a_file else request.getfixturevalue("database_uri")
    message = run("import", "c.jsonl", "--db", target, "--on-error", "skip").stderr
    assert "imported 2 documents" in message
    assert "skipped 3 bad documents" in message
    assert output("find", target, "-c", "c") == [{"_id": 1}, {"_id": 3}]


def test_an_import_skips_damaged_bson():
    good = bson.encode({"town": "Oslo"})
    Path("c.bson").write_bytes(good * 99 + good.replace(b"\x02town", b"\x77town") + good)
    message = run("import", "c.bson", "--db", "a.db", "--on-error", "skip").stderr
    assert "imported 100 documents" in message
    assert "skipped 1 bad document" in message


def test_a_view_in_a_dumps_folder_is_named_as_left_out():
    dump("dump/app")
    Path("dump/app/recent.metadata.json").write_text('{"options": {"viewOn": "_User"}}')
    assert "recent was left out: it is a view" in run("import", "dump", "--db", "a.db").stderr


def test_standard_input_needs_a_collections_name():
    assert "with -c" in error("import", "-", "--db", "a.db")
