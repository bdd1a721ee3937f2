import pytest

from tests.conformance import CASES, holds, load, observe


def cases(name, wanted=lambda case: True):
    def marks(case):
        if "indexes" in case:
            return [pytest.mark.xfail(reason="needs indexes", raises=TypeError)]
        if case["name"].startswith("expr:"):
            return [pytest.mark.xfail(reason="needs expressions")]
        return []

    chosen = filter(wanted, load(CASES / f"{name}.jsonl"))
    return pytest.mark.parametrize(
        "case", [pytest.param(case, id=case["name"], marks=marks(case)) for case in chosen]
    )


def check(db, case, **options):
    seen = observe(db, case, **options)
    assert holds(case, seen), f"want {case['expect']}\ngot  {seen}"


@cases("mapreduce", lambda case: "python" in case)
def test_map_reduce(db, case, how):
    check(db, case, **how)


@cases("find")
def test_find(db, case):
    check(db, case)
