"""From Hadoop's commands, class names and properties to the steps of a job."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from mapreduce.errors import refusal
from mapreduce.functions.streaming.aggregators import Aggregate
from mapreduce.functions.streaming.commands import Command
from mapreduce.functions.streaming.keys import KeyFields, text_hash
from mapreduce.functions.streaming.pairs import LineFormat
from mapreduce.functions.streaming.properties import INPUT_KEY_SEPARATOR, Properties, as_variables
from mapreduce.functions.streaming.steps import (
    CommandReducer,
    Mapper,
    Reducer,
    Streaming,
    identity_reducer,
)

_PACKAGE = re.compile(r"^org\.apache\.hadoop\.(\w+\.)*")


def hadoop_class(role: str, text: str, *supported: str) -> str:
    """The short name of a class, which must be one of Hadoop's that is built in here."""
    if (name := _PACKAGE.sub("", text.strip())) not in supported:
        raise refusal(f"the {role} {text} is not supported; use {' or '.join(supported)}")
    return name


@dataclass(frozen=True)
class Plan:
    properties: Properties
    files: Mapping[str, bytes]
    variables: Mapping[str, str]

    def steps(
        self, input_format: str, mapper: str, combiner: str | None, reducer: str | None
    ) -> Streaming:
        first, output = self._mapper(mapper, input_format), self._output_of("reduce")
        last = self._reducer("reduce", reducer, output) if reducer else identity_reducer
        # A combiner writes as a reducer does, but must not shorten a key of several fields.
        combined = first.output if first.output.separator == output.separator else output
        early = self._reducer("combine", combiner, combined) if combiner else None
        return Streaming(
            first,
            Aggregate("combine") if last == Aggregate("reduce") else early,
            last,
            self.properties.count("mapreduce.job.reduces"),
            self._hash(),
            self._order(),
            self.properties.data("mapreduce.output.textoutputformat.separator"),
        )

    def _mapper(self, text: str, input_format: str) -> Mapper:
        command = keyed_input = None
        if text.startswith("org.apache."):
            hadoop_class("mapper", text, "IdentityMapper", "a command")
        else:
            command = self._command("map", text)
        formats = "TextInputFormat", "KeyValueTextInputFormat"
        if hadoop_class("input format", input_format, *formats) == "KeyValueTextInputFormat":
            # Hadoop uses only the first byte of this separator.
            keyed_input = LineFormat(self.properties.separator(INPUT_KEY_SEPARATOR)[:1])
        name = "stream.map.input.ignoreKey"
        if name in self.properties.given and self.properties.is_true(name) == bool(keyed_input):
            raise refusal(f"that {name} is not supported with {input_format}; leave it out")
        separator = self.properties.data("stream.map.input.field.separator")
        return Mapper(command, keyed_input, separator, self._output_of("map"))

    def _reducer(self, phase: str, text: str, output: LineFormat) -> Reducer:
        if text.lower() == "aggregate":
            return Aggregate(phase)
        if text.startswith("org.apache."):
            aggregator = f"ValueAggregator{phase.title()}r"
            name = hadoop_class(f"{phase}r", text, "IdentityReducer", aggregator, "a command")
            return Aggregate(phase) if name == aggregator else identity_reducer
        separator = self.properties.data("stream.reduce.input.field.separator")
        return CommandReducer(self._command(phase, text), separator, output)

    def _command(self, phase: str, text: str) -> Command:
        variables = {**as_variables(self.properties.given), **self.variables}
        must_succeed = self.properties.is_true("stream.non.zero.exit.is.failure")
        return Command(phase, text, self.files, variables, must_succeed)

    def _output_of(self, phase: str) -> LineFormat:
        separator = self.properties.separator(f"stream.{phase}.output.field.separator")
        key_fields = self.properties.count(f"stream.num.{phase}.output.key.fields")
        return LineFormat(separator, key_fields or 1)  # Hadoop takes 0 for 1.

    def _hash(self) -> Callable[[bytes], int]:
        given = self.properties.text("mapreduce.job.partitioner.class")
        name = hadoop_class("partitioner", given, "KeyFieldBasedPartitioner", "HashPartitioner")
        if name == "HashPartitioner":
            return text_hash
        options = self.properties.text("mapreduce.partition.keypartitioner.options")
        if "num.key.fields.for.partition" in self.properties.given:
            count = self.properties.count("num.key.fields.for.partition")
            options = f"-k1,{count}" if count else ""
        return self._key_fields(options).hash

    def _order(self) -> KeyFields:
        if not (given := self.properties.text("mapreduce.job.output.key.comparator.class")):
            return KeyFields()
        hadoop_class("comparator", given, "KeyFieldBasedComparator")
        return self._key_fields(self.properties.text("mapreduce.partition.keycomparator.options"))

    def _key_fields(self, options: str) -> KeyFields:
        separator = self.properties.separator("mapreduce.map.output.key.field.separator")
        return KeyFields.parse(options, separator)
