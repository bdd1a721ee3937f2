"""Rules that hold for the whole codebase: its imports, its parsers, and what it leaves behind."""

import ast
import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from tests import fuzzing
from tests.support import output_of

ROOT = Path(__file__).parent.parent


def imports_in(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                above = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from (above + each.name for each in node.names)
    for path in (ROOT / package).rglob("*.pyx"):
        lines = (line.split() for line in path.read_text().splitlines())
        yield from (words[1] for words in lines if words[:1] in (["from"], ["import"]))


@pytest.mark.parametrize(
    ("package", "allowed"),
    [("mapreduce", ()), ("docstore/language", ("docstore.language",))],
)
def test_a_layer_imports_nothing_from_above(package, allowed):
    names = set(imports_in(package))
    assert "mapreduce.errors.refusal" in names
    assert [x for x in names if x.startswith("docstore") and not x.startswith(allowed)] == []


FOUND_BY_FUZZING = {"query": [b'{"d": {"$numberDecima\xa4l": "1.50"}}']}


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_a_parser_only_ever_refuses(target):
    """It fails by raising anything else, or by crashing."""
    inputs = [*FOUND_BY_FUZZING.get(target, ()), *islice(fuzzing.inputs(target, 0), 3000)]
    assert list(map(fuzzing.TARGETS[target][2], inputs)) == [None] * len(inputs)


@pytest.mark.slow
def test_a_thousand_jobs_leak_nothing(script):
    process = script("""
        import contextlib, gc, json, os, psutil, threading

        db = docstore.connect("a.db")
        db.c.insert_many({"k": n % 5, "v": n} for n in range(20))

        def job(number):
            map, reduce = lambda this: emit(this.k, [number] * 99), lambda key, values: values[0]
            match number % 10:
                case 0: db.c.map_reduce(map, reduce, workers=2, memory=1000)
                case 1: db.c.map_reduce(map, reduce, "out")
                case 2: db.c.step(map, reduce).count_documents({})
                case 3: db.c.aggregate([{"$group": {"_id": "$k", "v": {"$push": "$v"}}}])
                case 4: db.c.map_reduce("function () { emit(this.k, 1) }", "(k, v) => v.length")
                case 5:
                    with contextlib.suppress(docstore.JobError):
                        db.c.map_reduce(lambda this: 1 / 0, reduce)
                case _: db.c.map_reduce(map, reduce, workers=number % 2 or None)

        def held():
            gc.collect()
            family = [psutil.Process(), *psutil.Process().children()]
            counts = [len(family), threading.active_count(), os.listdir(os.environ["TMPDIR"])]
            files = sum(each.num_fds() for each in family)
            return [*counts, files], sum(each.memory_info().rss for each in family)

        for number in range(1600):
            job(number)
            if number in (599, 1599):  # By the first, the bounded caches have filled.
                print(json.dumps(held()))
    """)
    (before, memory_before), (after, memory_after) = map(
        json.loads, output_of(process).splitlines()
    )
    assert after == before
    assert memory_after - memory_before < 4_000_000


def test_the_chart_is_that_of_the_published_figures():
    drawn = subprocess.check_output([sys.executable, ROOT / "scripts" / "chart.py"], text=True)
    assert (ROOT / "docs" / "benchmark.svg").read_text() == drawn
    assert drawn.count('height="16"') == 8
