"""The flags that `docstore streaming` shares with Hadoop."""

from click import Option

from docstore.cli.flags import text, texts

STREAMING = (
    texts("-input inputs", "PATH", "Files, a folder or a glob; may be repeated.", required=True),
    text("-output", "DIR", "A new folder for the part files.", required=True),
    text("-mapper", "CMD", "Reads lines, and writes key<TAB>value lines.", required=True),
    text("-reducer", "CMD", "Reads those, sorted by key."),
    text("-combiner", "CMD", "Reduces each map's lines early."),
    Option(["-numReduceTasks", "reducers"], metavar="N", default=1, help="0 only maps."),
    texts("-file -files files", "A,B", "Files to copy beside the commands."),
    texts("-cmdenv variables", "NAME=VALUE", "For the commands."),
    texts("-D -jobconf properties", "NAME=VALUE", "Only mapreduce.job.reduces and .name."),
)
