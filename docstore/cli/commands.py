"""The commands and their flags. Each imports its work only when run, to keep `--help` quick."""

from collections.abc import Callable
from inspect import Signature, signature
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Annotated

import typer
from typer import Argument, Option

from docstore.cli.messages import reported

app = typer.Typer(
    help="MongoDB-style mapReduce in Python, over files, an embedded database or a server.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _text(help: str, metavar: str, *names: str) -> object:
    return Option(*names, help=help, metavar=metavar, show_default=False)


_DB_HELP = "A database file, or a MongoDB URI."
Text = str | None
Texts = list[str] | None
Number = int | None
Files = Annotated[Texts, Argument(help="Files, folders or globs.", metavar="[FILE]...")]
Db = Annotated[Text, _text(_DB_HELP, "DB")]
Name = Annotated[Text, _text("The collection.", "NAME", "-c", "--collection")]
Query = Annotated[
    Text, _text("A filter, in Extended JSON or as in the mongo shell.", "Q", "-q", "--query")
]
Sort = Annotated[Text, _text("The input's order, such as '{price: -1}'.", "SORT")]
Limit = Annotated[Number, _text("Read at most this many documents.", "N")]
Output = Annotated[
    Text, _text("Write a .jsonl, .json, .csv or .bson file, perhaps .gz.", "FILE", "-o", "--output")
]
Plot = Annotated[bool, Option("--plot", help="Draw numeric results as bars.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier job's folder.")]
Explain = Annotated[bool, Option("--explain", help="Print the plan, and read no documents.")]
Compile = Annotated[bool, Option(help="Compile what can be compiled.", show_default=False)]

Declaration = Callable[..., None]
"""A function with no body, whose parameters are flags."""


def _command(work: str, *shared: Declaration) -> Callable[[Declaration], None]:
    """Add a command that has its own flags and the `shared` ones. `work` is a "module:function"."""

    def run(**flags: object) -> None:
        with reported():
            resolve_name(f"docstore.cli.{work}")(SimpleNamespace(**flags))

    def add(own: Declaration) -> None:
        flags = [flag for each in (own, *shared) for flag in signature(each).parameters.values()]
        vars(run)["__signature__"] = Signature(flags)
        app.command(own.__name__.removesuffix("_"), help=own.__doc__)(run)

    return add


def _running(
    workers: Annotated[Number, _text("How many processes; by default, one a core.", "N")] = None,
    memory: Annotated[Text, _text("What each process may use, such as 512MB.", "SIZE")] = None,
    executor: Annotated[
        Text, _text("Run on the Dask scheduler at this address.", "ADDRESS")
    ] = None,
    progress: Annotated[
        bool | None, Option(help="Show a progress bar.", show_default=False)
    ] = None,
) -> None:
    """The flags of every command that runs a job."""


def _reading(
    format: Annotated[
        Text, _text("json, bson, csv, parquet, avro or text, if the name misleads.", "FORMAT")
    ] = None,
    encoding: Annotated[Text, _text("Of text files; by default UTF-8.", "NAME")] = None,
    delimiter: Annotated[Text, _text("CSV: the character between cells, or 'tab'.", "CHAR")] = None,
    header_line: Annotated[Number, _text("CSV: the line that names the columns.", "N")] = None,
    footer_lines: Annotated[Number, _text("CSV: how many last lines to leave out.", "N")] = None,
    fields: Annotated[
        Text, _text("CSV: the columns' names, for a file with no header.", "A,B,C")
    ] = None,
    types: Annotated[
        Texts, _text("CSV: text, int, float, decimal, bool or date, by column.", "A:TYPE,...")
    ] = None,
    decimal: Annotated[
        Text, _text("CSV: the decimal mark; the other one groups thousands.", ".|,")
    ] = None,
    date_order: Annotated[Text, _text("CSV: how to read 1/2/2009.", "dmy|mdy|ymd")] = None,
    missing: Annotated[
        Texts, _text("CSV: a word that means no value; may be repeated.", "WORD")
    ] = None,
) -> None:
    """The flags of every command that reads documents from files."""


@_command("transfer_commands:import_files", _reading)
def import_(
    files: Annotated[list[str], Argument(help="Files, folders or globs.", metavar="FILE...")],
    db: Annotated[str, _text(_DB_HELP, "DB")],
    collection: Name = None,
    drop: Annotated[bool, Option("--drop", help="Drop the collection first.")] = False,
) -> None:
    """Load files into a collection, by default one named after each file."""


@_command("transfer_commands:export")
def export(
    db: Annotated[str, _text(_DB_HELP, "DB")],
    collection: Name = None,
    query: Query = None,
    sort: Sort = None,
    limit: Limit = None,
    output: Output = None,
    format: Annotated[Text, _text("jsonl, json, csv or bson, if no name says.", "FORMAT")] = None,
) -> None:
    """Write a collection to a file, or as JSON Lines to standard output."""


@_command("job_commands:map_reduce", _running, _reading)
def mapreduce(
    job: Annotated[
        str, Argument(help="Defines map, reduce and perhaps finalize.", metavar="JOB.py|JOB.js")
    ],
    files: Files = None,
    db: Db = None,
    collection: Name = None,
    query: Query = None,
    sort: Sort = None,
    limit: Limit = None,
    collation: Annotated[Text, _text("For the query and sort, on a server.", "JSON")] = None,
    scope: Annotated[Text, _text("Globals for the functions, such as '{rate: 2}'.", "JSON")] = None,
    combine: Annotated[bool, Option("--combine", help="Pre-reduce with reduce.")] = False,
    out: Annotated[Text, _text("Store the results in this collection.", "NAME")] = None,
    mode: Annotated[Text, _text("How: replace (the default), merge or reduce.", "MODE")] = None,
    out_db: Annotated[Text, _text("The database for --out, if not --db.", "DB")] = None,
    out_folder: Annotated[Text, _text("Write sorted part files into a new folder.", "DIR")] = None,
    parts: Annotated[Number, _text("How many; by default, one.", "N")] = None,
    overwrite: Overwrite = False,
    job_id: Annotated[
        Text, _text("A repeat changes nothing; another job is refused.", "ID")
    ] = None,
    output: Output = None,
    plot: Plot = False,
    on_error: Annotated[Text, _text("raise (the default), or skip bad documents.", "WHAT")] = None,
    explain: Explain = False,
    compile: Compile = True,
    verbose: Annotated[
        bool, Option("--verbose", help="Say how long each phase took, and what was handed back.")
    ] = False,
) -> None:
    """Run a job over files or a collection."""


@_command("job_commands:aggregate", _running, _reading)
def aggregate(
    pipeline: Annotated[
        str, Argument(help="A list of stages, or a file that holds one.", metavar="PIPELINE")
    ],
    files: Files = None,
    db: Db = None,
    collection: Name = None,
    let: Annotated[Text, _text("Variables for the pipeline, such as '{rate: 2}'.", "JSON")] = None,
    output: Output = None,
    plot: Plot = False,
    explain: Explain = False,
    compile: Compile = True,
) -> None:
    """Run a pipeline over files or a collection."""


@_command("streaming_command:stream", _running)
def streaming(
    inputs: Annotated[
        list[str], _text("Files, a folder or a glob; may be repeated.", "PATH", "-input")
    ],
    output: Annotated[str, _text("A new folder for the part files.", "DIR", "-output")],
    mapper: Annotated[str, _text("Reads lines, and writes key<TAB>value lines.", "CMD", "-mapper")],
    reducer: Annotated[Text, _text("Reads those, sorted by key.", "CMD", "-reducer")] = None,
    combiner: Annotated[Text, _text("Reduces each map's lines early.", "CMD", "-combiner")] = None,
    reducers: Annotated[int, _text("By default 1; 0 only maps.", "N", "-numReduceTasks")] = 1,
    files: Annotated[
        Texts, _text("Files to copy beside the commands.", "A,B", "-file", "-files")
    ] = None,
    variables: Annotated[Texts, _text("For the commands.", "NAME=VALUE", "-cmdenv")] = None,
    properties: Annotated[
        Texts, _text("Only mapreduce.job.reduces and .name.", "NAME=VALUE", "-D", "-jobconf")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Run Hadoop Streaming's mapper and reducer commands."""


@_command("shell:run")
def run(
    script: Annotated[str, Argument(metavar="SCRIPT.py")],
    arguments: Annotated[Texts, Argument(help="For its sys.argv.")] = None,
    db: Db = None,
) -> None:
    """Run a Python script that has db, emit and the mongo shell's names."""


@_command("shell:shell")
def shell(
    db: Db = None,
    code: Annotated[Text, _text("Run this, print its value, and leave.", "CODE", "--eval")] = None,
) -> None:
    """Open a Python prompt that has db, emit and the mongo shell's names."""
