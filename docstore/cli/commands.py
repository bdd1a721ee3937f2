"""The commands and their flags. Each imports its work only when run, to keep `--help` quick."""

import gc
import re
from collections.abc import Callable
from pkgutil import resolve_name
from types import SimpleNamespace

from click import Argument, Command, Group, Parameter, UsageError

from docstore.cli.flags import READING, number, switch, text
from docstore.cli.messages import reported
from docstore.cli.streaming_flags import STREAMING, StreamingCommand

app = Group(
    help="MongoDB-style mapReduce in Python, over files, an embedded database or a server.",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _command(
    name: str, work: str, help: str, *flags: Parameter, kind: type[Command] = Command
) -> None:
    """Add a command. `work` is a "module:function", which is given the flags."""

    def run(**given: object) -> None:
        _refuse_misplaced_urls(given)
        with reported():
            _loaded(work)(SimpleNamespace(**{name: _plain(each) for name, each in given.items()}))

    app.add_command(kind(name, callback=run, params=list(flags), help=help))


def _refuse_misplaced_urls(given: dict[str, object]) -> None:
    """Taken for a path, a URL would be quoted in an error, with any secret in it."""
    for name in "pipeline", "script", "output", "out_folder":
        if re.match(r"[\w+.:-]+://", str(given.get(name))):
            raise UsageError(f"the {name.replace('_', ' ')} cannot be a URL; only input data can")


def _plain(value: object) -> object:
    """A flag that may be repeated is a list, or like any other, None if it was not given."""
    return (list(value) or None) if isinstance(value, tuple) else value


def _loaded(work: str) -> Callable[[SimpleNamespace], None]:
    """Modules are never garbage, and searching them for it would slow both start and exit."""
    gc.disable()
    try:
        function: Callable[[SimpleNamespace], None] = resolve_name(f"docstore.cli.{work}")
        return function
    finally:
        gc.freeze()
        gc.enable()


_DB_HELP = "A database file, or a MongoDB URI."
_FILES = Argument(["files"], nargs=-1, metavar="[FILE]...")
_DB = text("--db", "DB", _DB_HELP)
_REQUIRED_DB = text("--db", "DB", _DB_HELP, required=True)
_SCRIPTS_DB = text("--db", "DB", "A database file, a folder of them, or a MongoDB URI.")
_COLLECTION = text("-c --collection", "NAME", "The collection.")
_QUERY = text("-q --query", "Q", "A filter, in Extended JSON or as in the mongo shell.")
_JAVASCRIPT = switch("--javascript", "Let $where, $function and $accumulator run.")
_SELECTING = (
    _QUERY,
    _JAVASCRIPT,
    text("--sort", "SORT", "The input's order, such as '{price: -1}'."),
    number("--limit", "Read at most this many documents."),
)
_OUTPUT = text("-o --output", "FILE", "Write .jsonl, .json, .csv, .bson or .parquet.")
_ON_ERROR = text("--on-error", "WHAT", "raise (the default), or skip bad documents.")
_PLOT = switch("--plot", "Draw numeric results as bars.")
_OVERWRITE = switch("--overwrite", "Replace an earlier job's folder.")
_COMPILING = (
    switch("--explain", "Print the plan, and read no documents."),
    switch("--compile/--no-compile", "Compile what can be compiled.", default=True),
)
_RUNNING = (
    number("--workers", "How many processes; by default, one a core."),
    text("--memory", "SIZE", "What each process may use, such as 512MB."),
    text("--executor", "ADDRESS", "Run on the Dask scheduler at this address."),
    switch("--progress/--no-progress", "Show a progress bar.", default=None),
)

_command(
    "schema",
    "look_commands:schema",
    "Show the paths and types in files or a collection, or the collections of a database or dump.",
    _FILES,
    _DB,
    _COLLECTION,
    _QUERY,
    _JAVASCRIPT,
    _OUTPUT,
    _ON_ERROR,
    *_RUNNING,
    *READING,
)
_command(
    "find",
    "look_commands:find",
    "Show the documents in files or a collection.",
    _FILES,
    _DB,
    _COLLECTION,
    *_SELECTING,
    text("--fields projection", "A,B.C", "The fields to show, or a projection such as '{_id: 0}'."),
    _OUTPUT,
    text("--columns fields", "A,B,C", "CSV: the columns' names, for a file with no header."),
    *(each for each in READING if each.name != "fields"),
)
_command(
    "import",
    "transfer_commands:import_files",
    "Load files, a dump or another database. A file goes to a collection named after it.",
    Argument(["files"], nargs=-1, required=True, metavar="FILE...|DB"),
    _REQUIRED_DB,
    _COLLECTION,
    text("--from-db", "NAME", "Which database, if a dump has several."),
    switch("--drop", "Drop the collection first."),
    _ON_ERROR,
    *READING,
)
_command(
    "export",
    "transfer_commands:export",
    "Write a collection to a file, or as JSON Lines to standard output.",
    _REQUIRED_DB,
    _COLLECTION,
    *_SELECTING,
    _OUTPUT,
    text("--format", "FORMAT", "jsonl, json, csv, bson or parquet, if no name says."),
)
_command(
    "mapreduce",
    "job_commands:map_reduce",
    "Run a job over files or a collection. JOB defines map, reduce and perhaps finalize.",
    Argument(["files"], nargs=-1, metavar="[JOB.py|JOB.js] [FILE]..."),
    text("--map", "CODE", "In place of JOB, such as 'emit(this.status, 1)'."),
    text("--reduce", "CODE", "Of key and values, such as 'sum(values)'."),
    text("--finalize", "CODE", "Of key and value, such as 'round(value, 2)'."),
    _DB,
    _COLLECTION,
    *_SELECTING,
    text("--collation", "JSON", "For the query and sort, on a server."),
    text("--scope", "JSON", "Globals for the functions, such as '{rate: 2}'."),
    switch("--combine", "Pre-reduce with reduce."),
    text("--out", "NAME", "Store the results in this collection."),
    text("--mode", "MODE", "How: replace (the default), merge or reduce."),
    text("--out-db", "DB", "The database for --out, if not --db."),
    text("--out-folder", "DIR", "Write sorted part files into a new folder."),
    number("--parts", "How many; by default, one."),
    _OVERWRITE,
    switch("--incremental", "Map only what has changed since the last such run into --out."),
    text("--state", "FILE", "Where --incremental keeps its state, if --out is on a server."),
    text("--job-id", "ID", "A repeat changes nothing; another job is refused."),
    _OUTPUT,
    _PLOT,
    _ON_ERROR,
    *_COMPILING,
    switch("--verbose", "Say how long each phase took, and what was handed back."),
    *_RUNNING,
    *READING,
)
_command(
    "aggregate",
    "job_commands:aggregate",
    "Run a pipeline over files or a collection. PIPELINE is a list of stages, or a file of one.",
    Argument(["pipeline"]),
    _FILES,
    _DB,
    _COLLECTION,
    text("--let", "JSON", "Variables for the pipeline, such as '{rate: 2}'."),
    _JAVASCRIPT,
    _OUTPUT,
    _PLOT,
    _ON_ERROR,
    *_COMPILING,
    *_RUNNING,
    *READING,
)
_command(
    "streaming",
    "streaming_command:stream",
    "Run Hadoop Streaming's mapper and reducer commands.",
    *STREAMING,
    _OVERWRITE,
    *_RUNNING,
    kind=StreamingCommand,
)
_command(
    "run",
    "shell:run",
    "Run a mongo shell script, or a Python script that has db, emit and the shell's names.",
    Argument(["script"], metavar="SCRIPT.js|SCRIPT.py"),
    Argument(["arguments"], nargs=-1),
    _SCRIPTS_DB,
)
_command(
    "shell",
    "shell:shell",
    "Open a Python prompt that has db, emit and the mongo shell's names.",
    _SCRIPTS_DB,
    switch("--js", "Take the mongo shell's JavaScript in place of Python."),
    text("--eval code", "CODE", "Run this, print its value, and leave."),
)
