"""`docstore aggregate`."""

import re
from contextlib import ExitStack
from pathlib import Path

from docstore import ReadableCollection
from docstore.backends.files.databases import checked
from docstore.backends.mongodb.failures import explained
from docstore.cli.display import showing
from docstore.cli.inputs import Flags, existing_database, given, parsed, source_of
from docstore.syntax import loose_json
from mapreduce.errors import refusal
from mapreduce.executors.settings import SETTINGS


def aggregate(flags: Flags) -> None:
    is_text = flags.pipeline.lstrip().startswith(("[", "{"))
    text = flags.pipeline if is_text else checked(Path(flags.pipeline)).read_text("utf-8-sig")
    stages = loose_json.loads(text, "the pipeline")
    options = given(flags, *SETTINGS)
    with ExitStack() as closing, explained():
        if flags.db and not re.search(r"\$out|\$merge\b", text):
            existing_database(flags.db).close()
        source, database = source_of(flags, closing)
        if isinstance(source, ReadableCollection):
            options["db"] = database
        elif options:
            raise refusal(f"a server runs its own pipelines; leave out --{next(iter(options))}")
        show = closing.enter_context(showing(flags))
        pipeline = stages if isinstance(stages, list) else [stages]
        show(source.aggregate(pipeline, **parsed(flags, "let"), **options))
