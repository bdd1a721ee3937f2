"""The commands and their flags. Each imports its work only when run, to keep `--help` quick."""

import gc
from collections.abc import Callable
from pkgutil import resolve_name
from types import SimpleNamespace

from click import Argument, Command, Group, Option, Parameter

from docstore.cli.messages import reported

app = Group(
    help="MongoDB-style mapReduce in Python, over files, an embedded database or a server.",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _command(name: str, work: str, help: str, *flags: Parameter) -> None:
    """Add a command. `work` is a "module:function", which is given the flags."""

    def run(**given: object) -> None:
        with reported():
            _loaded(work)(SimpleNamespace(**{name: _plain(each) for name, each in given.items()}))

    app.add_command(Command(name, callback=run, params=list(flags), help=help))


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


def _text(names: str, metavar: str, help: str, required: bool = False) -> Option:
    return Option(names.split(), metavar=metavar, help=help, required=required)


def _texts(names: str, metavar: str, help: str, required: bool = False) -> Option:
    return Option(names.split(), metavar=metavar, help=help, required=required, multiple=True)


def _number(names: str, help: str) -> Option:
    return Option(names.split(), metavar="N", help=help, type=int)


def _switch(names: str, help: str, default: bool | None = False) -> Option:
    return Option(names.split(), help=help, is_flag=True, default=default)


_DB_HELP = "A database file, or a MongoDB URI."
_FILES = Argument(["files"], nargs=-1, metavar="[FILE]...")
_DB = _text("--db", "DB", _DB_HELP)
_REQUIRED_DB = _text("--db", "DB", _DB_HELP, required=True)
_COLLECTION = _text("-c --collection", "NAME", "The collection.")
_SELECTING = (
    _text("-q --query", "Q", "A filter, in Extended JSON or as in the mongo shell."),
    _text("--sort", "SORT", "The input's order, such as '{price: -1}'."),
    _number("--limit", "Read at most this many documents."),
)
_OUTPUT = _text("-o --output", "FILE", "Write a .jsonl, .json, .csv or .bson file, perhaps .gz.")
_PLOT = _switch("--plot", "Draw numeric results as bars.")
_OVERWRITE = _switch("--overwrite", "Replace an earlier job's folder.")
_COMPILING = (
    _switch("--explain", "Print the plan, and read no documents."),
    _switch("--compile/--no-compile", "Compile what can be compiled.", default=True),
)
_RUNNING = (
    _number("--workers", "How many processes; by default, one a core."),
    _text("--memory", "SIZE", "What each process may use, such as 512MB."),
    _text("--executor", "ADDRESS", "Run on the Dask scheduler at this address."),
    _switch("--progress/--no-progress", "Show a progress bar.", default=None),
)
_READING = (
    _text("--format", "FORMAT", "json, bson, csv, parquet, avro or text, if the name misleads."),
    _text("--encoding", "NAME", "Of text files; by default UTF-8."),
    _text("--delimiter", "CHAR", "CSV: the character between cells, or 'tab'."),
    _number("--header-line", "CSV: the line that names the columns."),
    _number("--footer-lines", "CSV: how many last lines to leave out."),
    _text("--fields", "A,B,C", "CSV: the columns' names, for a file with no header."),
    _texts("--types", "A:TYPE,...", "CSV: text, int, float, decimal, bool or date, by column."),
    _text("--decimal", ".|,", "CSV: the decimal mark; the other one groups thousands."),
    _text("--date-order", "dmy|mdy|ymd", "CSV: how to read 1/2/2009."),
    _texts("--missing", "WORD", "CSV: a word that means no value; may be repeated."),
)

_command(
    "import",
    "transfer_commands:import_files",
    "Load files, folders or globs into a collection, by default one named after each file.",
    Argument(["files"], nargs=-1, required=True, metavar="FILE..."),
    _REQUIRED_DB,
    _COLLECTION,
    _switch("--drop", "Drop the collection first."),
    *_READING,
)
_command(
    "export",
    "transfer_commands:export",
    "Write a collection to a file, or as JSON Lines to standard output.",
    _REQUIRED_DB,
    _COLLECTION,
    *_SELECTING,
    _OUTPUT,
    _text("--format", "FORMAT", "jsonl, json, csv or bson, if no name says."),
)
_command(
    "mapreduce",
    "job_commands:map_reduce",
    "Run a job over files or a collection. JOB defines map, reduce and perhaps finalize.",
    Argument(["job"], metavar="JOB.py|JOB.js"),
    _FILES,
    _DB,
    _COLLECTION,
    *_SELECTING,
    _text("--collation", "JSON", "For the query and sort, on a server."),
    _text("--scope", "JSON", "Globals for the functions, such as '{rate: 2}'."),
    _switch("--combine", "Pre-reduce with reduce."),
    _text("--out", "NAME", "Store the results in this collection."),
    _text("--mode", "MODE", "How: replace (the default), merge or reduce."),
    _text("--out-db", "DB", "The database for --out, if not --db."),
    _text("--out-folder", "DIR", "Write sorted part files into a new folder."),
    _number("--parts", "How many; by default, one."),
    _OVERWRITE,
    _text("--job-id", "ID", "A repeat changes nothing; another job is refused."),
    _OUTPUT,
    _PLOT,
    _text("--on-error", "WHAT", "raise (the default), or skip bad documents."),
    *_COMPILING,
    _switch("--verbose", "Say how long each phase took, and what was handed back."),
    *_RUNNING,
    *_READING,
)
_command(
    "aggregate",
    "job_commands:aggregate",
    "Run a pipeline over files or a collection. PIPELINE is a list of stages, or a file of one.",
    Argument(["pipeline"]),
    _FILES,
    _DB,
    _COLLECTION,
    _text("--let", "JSON", "Variables for the pipeline, such as '{rate: 2}'."),
    _OUTPUT,
    _PLOT,
    *_COMPILING,
    *_RUNNING,
    *_READING,
)
_command(
    "streaming",
    "streaming_command:stream",
    "Run Hadoop Streaming's mapper and reducer commands.",
    _texts("-input inputs", "PATH", "Files, a folder or a glob; may be repeated.", required=True),
    _text("-output", "DIR", "A new folder for the part files.", required=True),
    _text("-mapper", "CMD", "Reads lines, and writes key<TAB>value lines.", required=True),
    _text("-reducer", "CMD", "Reads those, sorted by key."),
    _text("-combiner", "CMD", "Reduces each map's lines early."),
    Option(["-numReduceTasks", "reducers"], metavar="N", default=1, help="0 only maps."),
    _texts("-file -files files", "A,B", "Files to copy beside the commands."),
    _texts("-cmdenv variables", "NAME=VALUE", "For the commands."),
    _texts("-D -jobconf properties", "NAME=VALUE", "Only mapreduce.job.reduces and .name."),
    _OVERWRITE,
    *_RUNNING,
)
_command(
    "run",
    "shell:run",
    "Run a Python script that has db, emit and the mongo shell's names.",
    Argument(["script"], metavar="SCRIPT.py"),
    Argument(["arguments"], nargs=-1),
    _DB,
)
_command(
    "shell",
    "shell:shell",
    "Open a Python prompt that has db, emit and the mongo shell's names.",
    _DB,
    _text("--eval code", "CODE", "Run this, print its value, and leave."),
)
