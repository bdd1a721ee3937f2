"""`docstore mapreduce` and `docstore aggregate`."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from docstore.backends.files.databases import checked
from docstore.backends.mongodb.failures import explained
from docstore.cli.display import showing
from docstore.cli.inputs import (
    Flags,
    Opened,
    existing_database,
    flag_of,
    given,
    parsed,
    refuse_overwriting,
    source_of,
)
from docstore.cli.messages import counted, say, say_counters
from docstore.cli.one_liners import PARAMETERS, function_of
from docstore.cli.shell import executed, shell_names
from docstore.client import ReadableCollection, connect
from docstore.execution.catalogs import Neighbours
from docstore.language.stages import OUTPUT_STAGES
from docstore.language.values import Doc
from docstore.syntax import loose_json
from mapreduce.errors import refusal
from mapreduce.executors.settings import SETTINGS
from mapreduce.functions.javascript.scripts import functions_in

_FUNCTIONS = ("map", "reduce", "combine", "finalize")
_REQUIRED = {"map": "def map(this)", "reduce": "def reduce(key, values), or reduce = None"}
_REQUIRED_IN_JS = {"map": "function map()", "reduce": "function reduce(key, values)"}


def map_reduce(flags: Flags) -> None:
    options = parsed(flags, "query", "sort", "scope", "collation")
    options |= given(flags, "limit", "combine", "job_id", "on_error", *SETTINGS)
    options |= given(flags, "explain", "compile", "verbose")
    if flags.incremental or flags.state:
        options["incremental"] = flags.state or True
    job = _take_job_file(flags)
    flags.javascript = flags.javascript or (job or "").endswith(".js")
    with ExitStack() as opened:
        source, database = source_of(flags, opened)
        out = None if flags.explain else _out(flags, database, opened)
        show = _show_plan if flags.explain else opened.enter_context(showing(flags, flags.plot))
        with _prints_kept_apart():
            if database is None:
                database = opened.enter_context(connect())
            scope = options.get("scope", {})
            names = _definitions(job, scope, database) if job else _one_liners(flags, database)
            options |= {name: names[name] for name in _FUNCTIONS if name in names}
            if out and flags.out_folder and "partitioner" in names:
                out["partitioner"] = names["partitioner"]
            response = source.map_reduce(out=out, full_response=True, **options)
        if flags.explain:
            show([response])
            return
        if out is None:
            show(response["results"])
        if flags.verbose:
            say(_details(response))
        if response.get("afresh") and (flags.verbose or sys.stderr.isatty()):
            say(f"started afresh: {response['afresh']}")
        if sys.stderr.isatty():
            say(_summary(response))
        say_counters(response["counters"])


def _show_plan(plans: Iterable[Doc]) -> None:
    print(json.dumps(*plans, indent=2))


def _take_job_file(flags: Flags) -> str | None:
    """Without `--map`, the first file is the job, and is removed from those to be read."""
    if flags.map is not None:
        return None
    if given(flags, *PARAMETERS) or not flags.files:
        raise refusal("name a job's file first, or give its functions with --map and --reduce")
    return str(flags.files.pop(0))


def _one_liners(flags: Flags, database: Opened) -> Doc:
    if scripts := [each for each in flags.files or () if each.endswith((".py", ".js"))]:
        raise refusal(f"give either {scripts[0]} or --map, not both")
    names, codes = shell_names(database, "__job__"), given(flags, *PARAMETERS)
    return {"reduce": None} | {role: function_of(role, codes[role], names) for role in codes}


def _definitions(job: str, scope: Doc, database: Opened) -> Doc:
    """What a job file defines, which must include map and reduce."""
    if job.endswith(".js"):
        source = checked(Path(job)).read_text("utf-8-sig")
        names, required = functions_in(source, scope), _REQUIRED_IN_JS
    else:
        names, required = executed(job, database, "__job__"), _REQUIRED
    for name, mend in required.items():
        if name not in names:
            raise refusal(f"{job} defines no {name}; add {mend}")
    return names


def _out(flags: Flags, database: Opened | None, opened: ExitStack) -> Doc | None:
    if flags.out_folder:
        if flags.out or flags.mode or flags.out_db or flags.output or flags.plot:
            raise refusal("--out-folder takes the results; leave out the other flags for output")
        return {"folder": flags.out_folder, "overwrite": flags.overwrite} | given(flags, "parts")
    if flags.parts is not None or flags.overwrite:
        raise refusal("--parts and --overwrite go with --out-folder DIR")
    if flags.out is None:
        if flags.mode or flags.out_db:
            raise refusal("--mode and --out-db go with --out NAME")
        return None
    if flags.output or flags.plot:
        raise refusal("--out stores the results; to see them as well, use docstore export")
    if flags.out_db:
        database = opened.enter_context(connect(flags.out_db))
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


def _summary(response: Doc) -> str:
    nouns = {"input": "document", "emit": "emit", "output": "result"}
    steps = (counted(response["counts"][name], noun) for name, noun in nouns.items())
    stored = f" into {response['result']}" if "result" in response else ""
    return f"{', '.join(steps)}{stored} in {response['timeMillis'] / 1000:.2f} s"


def _details(response: Doc) -> str:
    phases = ", ".join(
        f"{name} {millis / 1000:.2f} s" for name, millis in response["timing"].items()
    )
    documents, keys = response["handedBack"], response["keysHandedBack"]
    return f"{phases}; handed back {counted(documents, 'document')} and {counted(keys, 'key')}"


def aggregate(flags: Flags) -> None:
    pipeline, options = _pipeline(flags), given(flags, "on_error", *SETTINGS)
    if flags.explain:
        options["explain"] = True
    if not flags.compile:
        options["compile"] = False
    with ExitStack() as opened, explained():
        if flags.db and not _has_output_stage(pipeline):  # Only such a stage may make a database.
            existing_database(flags.db).close()
        source, database = source_of(flags, opened)
        if isinstance(source, ReadableCollection):
            beside = source._neighbours.folder if source._neighbours else Path.cwd()
            files = Neighbours(beside, is_confined=False, output=flags.output)
            options["db"] = files if database is None else database
        elif options:
            raise refusal(
                f"a server runs its own pipelines; leave out {flag_of(next(iter(options)))}"
            )
        show = _show_plan if flags.explain else opened.enter_context(showing(flags, flags.plot))
        results: Any = source.aggregate(pipeline, **parsed(flags, "let"), **options)
        show([results] if flags.explain else results)


def _pipeline(flags: Flags) -> list[Any]:
    text = flags.pipeline
    if not text.lstrip().startswith(("[", "{")):
        file = checked(Path(flags.pipeline))
        text = file.read_text("utf-8-sig")
        refuse_overwriting(flags.output, [file])
    stages = loose_json.loads(text, "the pipeline")
    return stages if isinstance(stages, list) else [stages]


def _has_output_stage(pipeline: list[Any]) -> bool:
    return any(
        name in OUTPUT_STAGES for each in pipeline if isinstance(each, dict) for name in each
    )
