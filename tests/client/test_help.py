"""The public API explains itself: in `help()`, in `inspect.signature` and to a type checker."""

import doctest
import inspect
import re
import subprocess
import sys
from inspect import isroutine
from pathlib import Path

import mongomock
import pymongo.collection
import pytest
from pymongo.errors import OperationFailure

import docstore
import mapreduce
from docstore.client import adapter
from tests.support import by_key, total

ROOT = Path(__file__).parents[2]


def public_routines():
    """Each public function, method and property once, however many classes inherit it."""
    found = {mapreduce.map_reduce: "mapreduce.map_reduce"}
    for installed in adapter.map_reduce, adapter.inline_map_reduce:
        found[installed] = f"pymongo.{installed.__name__}"
    for name in docstore.__all__:
        value = getattr(docstore, name)
        if not inspect.isclass(value):
            found[value] = name
        elif value.__module__.startswith("docstore.client"):
            for member, routine in inspect.getmembers(value):
                if member[0] != "_" and (isroutine(routine) or isinstance(routine, property)):
                    found.setdefault(routine, f"{name}.{member}")
    return {name: routine for routine, name in found.items()}


ROUTINES = public_routines()


def run_examples(text, names):
    examples = doctest.DocTestParser().get_doctest(text or "", names, "help", None, 0)
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(examples, out=report.append, clear_globs=False)
    assert attempted, "the docstring has no example"
    assert not failed, "".join(report)
    return examples.globs


@pytest.mark.parametrize("name", ROUTINES)
def test_every_public_routine_has_an_example_that_works(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for kind in pymongo.collection.Collection, mongomock.Collection:
        for method in "map_reduce", "inline_map_reduce":  # This undoes the example of `install`.
            monkeypatch.setattr(kind, method, None, raising=False)
    for kind in pymongo.database.Database, mongomock.Database:
        monkeypatch.setattr(kind, "command", kind.command)
    names = run_examples(docstore.__doc__, {"__name__": "__main__"})
    with names["db"] as db:
        client = mongomock.MongoClient()
        client.shop.orders.insert_many(db.orders.find())
        run_examples(ROUTINES[name].__doc__, names | {"client": client})


def test_the_version_is_the_one_that_the_build_reads():
    assert docstore.__version__ == mapreduce.__version__


def test_importing_docstore_loads_nothing_else():
    code = "import sys, docstore; print([x for x in sys.modules if 'mongo' in x or 'store.' in x])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Collection.map_reduce", "query sort limit finalize scope combine workers job_id"),
        ("Collection.step", "query finalize memory executor progress on_error"),
        ("Collection.aggregate", "let db workers memory allowDiskUse"),
        ("Collection.update_one", "array_filters sort let session comment"),
        ("Collection.create_index", "name unique sparse partialFilterExpression"),
        ("map_reduce", "finalize workers"),
        ("scan", "format encoding delimiter header_line types missing"),
    ],
)
def test_options_are_keyword_parameters(name, options):
    parameters = inspect.signature(ROUTINES[name]).parameters
    assert {parameters[each].kind for each in options.split()} == {inspect.Parameter.KEYWORD_ONLY}
    assert all(each.kind is not each.VAR_KEYWORD for each in parameters.values())


@pytest.fixture(
    params=["find", "find_one", "insert_one", "update_one", "aggregate", "step", "map_reduce"]
)
def call(request, collection):
    """A method with its required arguments, which waits for options."""
    arguments = {
        "insert_one": [{}],
        "update_one": [{}, {"$set": {"a": 1}}],
        "aggregate": [[]],
        "step": [by_key, total],
        "map_reduce": [by_key, total],
    }.get(request.param, [])
    return lambda **options: getattr(collection, request.param)(*arguments, **options)


def test_hints_pass_and_other_options_are_refused(call):
    call(comment="why", batch_size=5, allowDiskUse=True, session=None, hint=None)
    with pytest.raises(OperationFailure, match=r"cannot take collation here|on a MongoDB server"):
        call(collation={"locale": "en"})
    with pytest.raises(TypeError, match="session must be"):
        call(session=1)
    with pytest.raises(OperationFailure, match="has no option 'colour'"):
        call(colour=None)


PROGRAM = """
from inspect import isroutine
from pathlib import Path
from typing import Any, assert_type

from pymongo import MongoClient

import docstore
from docstore import Collection, Database, ServerCollection, ServerDatabase, Step

Doc = dict[str, Any]
def m(this: Any) -> None: ...
def r(key: Any, values: list[int]) -> int: return 0

assert_type(docstore.__version__, str)
db = assert_type(docstore.connect("shop.db"), Database)
orders = assert_type(db.orders, Collection)
assert_type(orders.find({}, batch_size=5).sort("a").to_list(), list[Doc])
assert_type(orders.map_reduce(m, r, query={"a": 1}, session=None), list[Doc])
assert_type(orders.map_reduce(m, r, "totals"), Collection)
assert_type(orders.map_reduce(m, r, {"merge": "totals"}), Collection)
assert_type(orders.map_reduce(m, r, {"inline": 1}), Doc)
assert_type(orders.map_reduce(m, r, {"folder": "out", "parts": 2}), Path)
assert_type(orders.map_reduce(m, r, "totals", full_response=True), Doc)
assert_type(orders.inline_map_reduce(m, r, True), Doc)
assert_type(orders.step(m, r), Step)
assert_type(docstore.scan("a.csv", decimal=",").map_reduce(m, r, db.totals), Collection)
assert_type(docstore.map_reduce([(orders, m), (db.returns, m, {"a": 1})], r), list[Doc])
server = assert_type(docstore.connect(MongoClient[Doc]().shop), ServerDatabase)
assert_type(server.orders.map_reduce(m, r, "totals"), ServerCollection)
assert_type(server["orders"].find_one(), Doc | None)

orders.map_reduce(m, r, qurey={})  # wrong
orders.map_reduce(m, r, workers="2")  # wrong
orders.mapReduce(m, r, {"qurey": {}})  # wrong
orders.find(projecton={})  # wrong
orders.update_one({}, {}, upsrt=True)  # wrong
orders.aggregate([], wrokers=2)  # wrong
server.orders.step(m, r, finalise=r)  # wrong
docstore.map_reduce([(orders, m)], r, query={})  # wrong
docstore.scan("a.csv", delimeter=";")  # wrong
docstore.conect()  # wrong
"""


@pytest.mark.slow
def test_a_type_checker_knows_the_results_and_finds_misspelt_options(tmp_path):
    """It runs in the project's folder to share the cache of `make check`, which keeps it quick."""
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", program]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r"program\.py:(\d+): error", report))) == wrong, report
