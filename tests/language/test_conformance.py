import pytest

import docstore
from tests.conformance import CASES, holds, load, observe
from tests.servers import empty_database

MONGOMOCK_FAULTS = {
    "out merge: keys match by numeric value": "takes True for 1",
    "out reduce: document keys match in field order": "ignores the order of fields",
    "error: sort direction two": "accepts any direction",
}


def mongomock_fault(case):
    fault = MONGOMOCK_FAULTS.get(case["name"])
    return [pytest.mark.xfail(reason=f"mongomock {fault}")] if fault else []


def in_python(case):
    return "python" in case


def cases(name, wanted=lambda case: True, marks=lambda case: []):
    chosen = filter(wanted, load(CASES / f"{name}.jsonl"))
    return pytest.mark.parametrize(
        "case", [pytest.param(case, id=case["name"], marks=marks(case)) for case in chosen]
    )


@pytest.fixture(scope="module")
def shared_database(server_uri, client):
    with empty_database(server_uri, client) as uri, docstore.connect(uri) as database:
        yield database


@pytest.fixture
def server(shared_database, case):
    """Creating a collection is slow, so one that the case will fill again is only emptied."""
    for name in shared_database.list_collection_names():
        collection = shared_database[name]
        if case["collections"].get(name) and len(collection.index_information()) == 1:
            collection.delete_many({})
        else:
            collection.drop()
    return shared_database


def check(db, case, **options):
    seen = observe(db, case, **options)
    assert holds(case, seen), f"want {case['expect']}\ngot  {seen}"


@cases("mapreduce", in_python)
def test_map_reduce(db, case, how):
    check(db, case, **how)


@pytest.mark.slow
@cases("mapreduce", in_python)
def test_map_reduce_on_a_server(server, case):
    check(server, case)


@cases("mapreduce", in_python, marks=mongomock_fault)
def test_map_reduce_on_mongomock(mock, case):
    if case["name"] == "error: unknown query operator":  # mongomock raises it, with no code.
        case = case | {"expect": {"error": {"code": None}}}
    check(mock, case)


@cases("find")
def test_find(db, case):
    check(db, case)


@cases("aggregate")
def test_aggregate(db, case, copied):
    check(db, case, **copied)


@cases("update")
def test_update(db, case):
    check(db, case)


@cases("mapreduce", in_python)
def test_map_reduce_on_a_cluster(db, case, cluster):
    check(db, case, executor=cluster.client)


@cases("mapreduce")
def test_javascript(db, case, copied):
    check(db, case, js=True, **copied)


@pytest.mark.slow
@cases("mapreduce")
def test_the_javascript_command_on_a_server(server, case):
    check(server, case, js=True, by_command=True)
