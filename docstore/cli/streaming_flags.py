"""The flags that `docstore streaming` shares with Hadoop."""

from click import Command, Context, Option, Parameter, UsageError

from docstore.cli.flags import text, texts

_MENDS = {
    "-archives": "unpack the archive, and give its folder to -files",
    "-cacheArchive": "unpack the archive, and give its folder to -files",
    "-conf": "give each property with -D",
    "-fs": "give paths or URLs to -input",
    "-inputreader": "read the records from the lines in the mapper",
    "-io": "have the commands read and write lines of text",
    "-jt": "give a Dask scheduler to --executor",
    "-lazyOutput": "delete the empty parts afterwards",
    "-libjars": "Java classes cannot run here, so give commands",
    "-mapdebug": "a command that fails has its standard error shown",
    "-reducedebug": "a command that fails has its standard error shown",
}


class StreamingCommand(Command):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        """Hadoop takes several paths after `-input` or `-file`, as a shell's `*` gives them."""
        spelt: list[str] = []
        for word in args:
            if len(spelt) > 1 and spelt[-2] in ("-input", "-file") and not word.startswith("-"):
                spelt.append(spelt[-2])
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def _refuse(context: Context, flag: Parameter, value: str | None) -> None:
    if value is not None:
        raise UsageError(f"{flag.opts[0]} is not supported; {_MENDS[flag.opts[0]]}")


STREAMING = (
    texts("-input inputs", "PATH", "Files, a folder or a glob; may be repeated.", required=True),
    text("-output", "DIR", "A new folder for the part files.", required=True),
    text("-mapper", "CMD", "Reads lines, and writes key<TAB>value lines.", required=True),
    text("-reducer", "CMD", "Reads those, sorted by key. Or aggregate, or NONE."),
    text("-combiner", "CMD", "Reduces each map's lines early."),
    Option(["-numReduceTasks", "reducers"], metavar="N", type=int, help="0 only maps; 1 if unset."),
    text("-partitioner", "CLASS", "KeyFieldBasedPartitioner, to choose parts by some fields."),
    text("-inputformat", "CLASS", "TextInputFormat (the default), or KeyValueTextInputFormat."),
    text("-outputformat", "CLASS", "Only TextOutputFormat."),
    texts("-file -files -cacheFile files", "A,B#NAME", "What to copy beside the commands."),
    texts("-cmdenv variables", "NAME=VALUE", "For the commands."),
    texts("-D -jobconf properties", "NAME=VALUE", "One of Hadoop's properties, or your own."),
    Option(["-verbose"], is_flag=True, expose_value=False, help="Changes nothing here."),
    *(
        Option([name], is_flag=False, flag_value="", hidden=True, callback=_refuse)
        for name in _MENDS
    ),
)
