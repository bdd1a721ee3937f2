"""Hadoop's `-D` properties: which are followed, which do not matter, and how commands see them."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from mapreduce.errors import refusal

INPUT_KEY_SEPARATOR = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
_NEW_NAMES = {
    "key.value.separator.in.input.line": INPUT_KEY_SEPARATOR,
    "map.input.file": "mapreduce.map.input.file",
    "map.input.length": "mapreduce.map.input.length",
    "map.input.start": "mapreduce.map.input.start",
    "map.output.key.field.separator": "mapreduce.map.output.key.field.separator",
    "mapred.job.id": "mapreduce.job.id",
    "mapred.job.name": "mapreduce.job.name",
    "mapred.job.queue.name": "mapreduce.job.queuename",
    "mapred.map.tasks": "mapreduce.job.maps",
    "mapred.output.compress": "mapreduce.output.fileoutputformat.compress",
    "mapred.output.dir": "mapreduce.output.fileoutputformat.outputdir",
    "mapred.output.key.comparator.class": "mapreduce.job.output.key.comparator.class",
    "mapred.partitioner.class": "mapreduce.job.partitioner.class",
    "mapred.reduce.tasks": "mapreduce.job.reduces",
    "mapred.task.id": "mapreduce.task.attempt.id",
    "mapred.task.is.map": "mapreduce.task.ismap",
    "mapred.task.partition": "mapreduce.task.partition",
    "mapred.task.timeout": "mapreduce.task.timeout",
    "mapred.text.key.comparator.options": "mapreduce.partition.keycomparator.options",
    "mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
    "mapred.textoutputformat.separator": "mapreduce.output.textoutputformat.separator",
    "mapred.tip.id": "mapreduce.task.id",
}
_FOLLOWED = {
    INPUT_KEY_SEPARATOR: "\t",
    "mapreduce.job.output.key.comparator.class": "",
    "mapreduce.job.partitioner.class": "HashPartitioner",
    "mapreduce.job.reduces": "1",
    "mapreduce.map.output.key.field.separator": "\t",
    "mapreduce.output.textoutputformat.separator": "\t",
    "mapreduce.partition.keycomparator.options": "",
    "mapreduce.partition.keypartitioner.options": "",
    "num.key.fields.for.partition": "0",
    "stream.map.input.field.separator": "\t",
    "stream.map.input.ignoreKey": "",
    "stream.map.output.field.separator": "\t",
    "stream.non.zero.exit.is.failure": "true",
    "stream.num.map.output.key.fields": "1",
    "stream.num.reduce.output.key.fields": "1",
    "stream.reduce.input.field.separator": "\t",
    "stream.reduce.output.field.separator": "\t",
}
_ONLY_VALUES = {
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "true",
    "mapreduce.output.fileoutputformat.compress": "false",
    "stream.map.input": "text",
    "stream.map.output": "text",
    "stream.reduce.input": "text",
    "stream.reduce.output": "text",
}
# A name that starts in any other way is the user's own, for the commands to read.
_HADOOPS = re.compile(
    r"(mapred|mapreduce|stream|textinputformat|(map|reduce)\.output|num\.key|aggregate\.max)\."
)
# These words mark the properties that say where, when and with what resources tasks run.
_TUNING = re.compile(
    r"""\b(
        job\.(name|maps|max\.map|queuename|priority|tags|tracker|running|ubertask|acl|user|cache)
        |framework|jobtracker|tasktracker|jobhistory|cluster|client|application|am|admin|capacity
        |pool|fairscheduler|node-label|preempt|app-submission|sharedcache|classpath|classloader
        |credentials|tokens?|hdfs-servers|encrypted|redacted|replication|local-fs|local\.dir|tmp
        |tmpdir|memory|vcores|resource|java|ulimit|jvm|heap|timeout|liveliness|speculative
        |slowstart|maxattempts|attempts|failures|maxtaskfailures|io|ifile|shuffle|merge|parallel
        |spills?|buffer|split|list-status|recursive|algorithm|cleanup|preserve|truncate|joindelay
        |counters|progress|log|log4j|userlog|profile|debug|timeline|end-notification
        |compress\.(map\.output|codec|type)|compression\.(codec|type)|map\.output\.compress
    )\b""",
    re.VERBOSE,
)


class Properties:
    """A job's properties, under their new names. Of two values for one, the later holds."""

    def __init__(self, settings: Iterable[str]) -> None:
        self.given: dict[str, str] = {}
        for setting in settings:
            name, equals, value = setting.partition("=")
            if not (name := name.strip()) or not equals:
                raise refusal(f"-D takes NAME=VALUE, not {setting!r}")
            _check(name, value)
            self.given[_NEW_NAMES.get(name, name)] = value

    def text(self, name: str) -> str:
        return self.given.get(name, _FOLLOWED[name])

    def data(self, name: str) -> bytes:
        return self.text(name).encode(errors="surrogateescape")

    def separator(self, name: str) -> bytes:
        if not (separator := self.data(name)):
            raise refusal(f"{name} is empty; give the characters that part the fields")
        return separator

    def count(self, name: str) -> int:
        if not (text := self.text(name).strip()).isdecimal():
            raise refusal(f"{name} is a whole number from 0, not {text!r}")
        return int(text)

    def is_true(self, name: str) -> bool:
        if (text := self.text(name).strip().lower()) not in ("true", "false"):
            raise refusal(f"{name} is true or false, not {text!r}")
        return text == "true"


def _check(given_name: str, value: str) -> None:
    name = _NEW_NAMES.get(given_name, given_name)
    if name in _ONLY_VALUES:
        if value.strip().lower() != _ONLY_VALUES[name]:
            raise refusal(f"-D {given_name}={value} is not supported; only {_ONLY_VALUES[name]} is")
    elif _HADOOPS.match(name) and name not in _FOLLOWED and not _TUNING.search(name):
        close = get_close_matches(name, [*_FOLLOWED, *_NEW_NAMES], n=1, cutoff=0.9)
        other = "use -cmdenv" if name.endswith(".env") else "leave it out if the job can do without"
        mend = f"did you mean {close[0]}?" if close else other
        raise refusal(f"-D {given_name} is not supported, and may change the answer; {mend}")


def as_variables(properties: Mapping[str, object]) -> dict[str, str]:
    """Hadoop exports a property under its old name too, with `_` for all but letters and digits."""
    old = {old: properties[new] for old, new in _NEW_NAMES.items() if new in properties}
    return {re.sub("[^A-Za-z0-9]", "_", name): str(x) for name, x in {**properties, **old}.items()}
