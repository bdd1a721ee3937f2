"""`docstore mapreduce`."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from docstore import connect
from docstore.cli.display import showing
from docstore.cli.inputs import Flags, given, parsed, source_of
from docstore.cli.reporting import counted, say
from docstore.cli.scripts import executed
from mapreduce.errors import refusal


def map_reduce(flags: Flags) -> None:
    options = parsed(flags, "query", "sort", "scope", "collation")
    options |= given(flags, "limit", "job_id", "on_error", "workers", "memory", "progress")
    with ExitStack() as closing:
        source, database = source_of(flags, closing)
        out = _out(flags, database, closing)
        show = closing.enter_context(showing(flags))
        with _prints_kept_apart():
            names = executed(
                flags.job,
                closing.enter_context(connect()) if database is None else database,
                "__job__",
            )
            functions = _functions(flags, names)
            response = source.map_reduce(out=out, full_response=True, **functions, **options)
        if out is None:
            show(response["results"])
        if sys.stderr.isatty():
            say(_summary(response))


def _functions(flags: Flags, names: dict[str, Any]) -> dict[str, Any]:
    for name, shape in ("map", "this"), ("reduce", "key, values"):
        if name not in names:
            raise refusal(f"{flags.job} defines no {name}; add def {name}({shape})")
    found = {
        name: names[name] for name in ("map", "reduce", "combine", "finalize") if name in names
    }
    return {"combine": flags.combine} | found


def _out(flags: Flags, database: Any, closing: ExitStack) -> Any:
    if flags.out is None:
        if flags.mode or flags.out_db:
            raise refusal("--mode and --out-db go with --out NAME")
        return None
    if flags.output or flags.plot:
        raise refusal("--out stores the results; to see them as well, use docstore export")
    if flags.out_db:
        database = closing.enter_context(connect(flags.out_db))
    if database is None:
        raise refusal("--out names a collection, so it needs --db; for a file, use -o FILE")
    return {flags.mode or "replace": database[flags.out]}


@contextmanager
def _prints_kept_apart() -> Iterator[None]:
    """What the job's functions print, here or in a worker, goes to standard error."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(results, 1)
        os.close(results)


def _summary(response: dict[str, Any]) -> str:
    counts = response["counts"]
    steps = (
        counted(counts["input"], "document"),
        counted(counts["emit"], "emit"),
        counted(counts["output"], "result"),
    )
    stored = f" into {response['result']}" if "result" in response else ""
    return f"{', '.join(steps)}{stored} in {response['timeMillis'] / 1000:.2f} s"
