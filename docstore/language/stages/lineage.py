"""Trace each field that a pipeline reads to where it must come from: a collection, or a stage."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from docstore.language.expressions import parse_expression
from docstore.language.mentions import Mention, in_expression, in_filter, path_of
from docstore.language.paths import Path
from docstore.language.trees import flatten
from docstore.language.values import Array, Doc, is_flag, is_true


class Stored(NamedTuple):
    """Whatever a collection's documents hold on a path."""

    collection: str | None
    """None is the pipeline's own source."""
    path: Path = ()


class Built(NamedTuple):
    """A document in which stages have made some fields."""

    fields: Mapping[str, "Shape"]
    others: "Shape | Literal[False]" = False
    """The shape that any other field comes from, or False if there is no other."""


class Lacking(NamedTuple):
    """A field that the stages before have left out."""

    name: str
    known: tuple[str, ...]


Shape = Stored | Built | Lacking | None
"""None is a value of which nothing is known."""


class Read(NamedTuple):
    stage: str
    mention: Mention
    origin: Stored | Lacking
    made: tuple[str, ...]
    """The names that earlier stages have added, one of which may have been meant."""


class Lineage:
    """What a pipeline reads, other than in its leading `$match`. It must have compiled."""

    def __init__(self, spec: Array) -> None:
        self.reads: list[Read] = []
        self.collections: dict[str, str] = {}
        """Each other collection, with the first stage that names it."""
        self._follow(spec, Stored(None), "", int(bool(spec) and "$match" in spec[0]))

    def _follow(self, spec: Array, shape: Shape, within: str, start: int = 0) -> Shape:
        for number, stage in enumerate(spec[start:], start + 1):
            [(name, operand)] = stage.items()
            label = f"{within}stage {number} ({name})"
            self._note(label, _mentions(name, operand), shape)
            shape = self._after(label, name, operand, shape)
        return shape

    def _note(self, label: str, mentions: Iterable[Mention], shape: Shape) -> None:
        for mention in mentions:
            origin = _within(shape, mention.path)
            if isinstance(origin, Lacking) or (isinstance(origin, Stored) and origin.path):
                made = tuple(shape.fields) if isinstance(shape, Built) else ()
                self.reads.append(Read(label, mention, origin, made))

    def _after(self, label: str, name: str, operand: Any, shape: Shape) -> Shape:
        match name:
            case "$match" | "$sort" | "$skip" | "$limit" | "$sample" | "$unset" | "$redact":
                return shape
            case "$set" | "$addFields":
                return _with(shape, (dotted for dotted, _ in flatten(operand)))
            case "$setWindowFields":
                return _with(shape, operand["output"])
            case "$unwind":
                index = operand.get("includeArrayIndex") if isinstance(operand, dict) else None
                return _with(shape, [index] if index else [])
            case "$project":
                return _projected(shape, operand)
            case "$replaceRoot" | "$replaceWith":
                root = parse_expression(operand["newRoot"] if name == "$replaceRoot" else operand)
                inner = _within(shape, path) if (path := path_of(root)) else _made_by(root)
                return None if isinstance(inner, Lacking) else inner
            case "$group":
                return _made_by(parse_expression(operand))
            case "$count":
                return Built({operand: None})
            case "$sortByCount":
                return Built(dict.fromkeys(["_id", "count"]))
            case "$bucket" | "$bucketAuto":
                return Built(dict.fromkeys(["_id", *(operand.get("output") or ["count"])]))
            case "$facet":
                return Built(
                    {key: self._follow(operand[key], shape, f"{label}: ") for key in operand}
                )
            case "$lookup" | "$graphLookup":
                return _put(shape, operand["as"].split("."), self._joined(label, operand))
            case "$unionWith":
                self._joined(label, operand if isinstance(operand, dict) else {"coll": operand})
        return None

    def _joined(self, label: str, given: Doc) -> Shape:
        name = given["from"] if "from" in given else given["coll"]
        self.collections.setdefault(name, label)
        keys = ("foreignField", "connectFromField", "connectToField")
        self._note(label, _named(given[key] for key in keys if key in given), Stored(name))
        self._note(label, in_filter(given.get("restrictSearchWithMatch", {})), Stored(name))
        found = self._follow(given.get("pipeline", []), Stored(name), f"{label}: ")
        return _with(found, [given["depthField"]] if "depthField" in given else [])


def _mentions(name: str, operand: Any) -> Iterable[Mention]:
    """What a stage reads of the documents that reach it."""
    match name:
        case "$match":
            return in_filter(operand)
        case "$sort":
            return _named(operand)
        case "$project":
            kept = (key for key, value in flatten(operand) if _flag(value) and key != "_id")
            return [*_named(kept), *in_expression(operand)]
        case "$setWindowFields":
            return [*_named(operand.get("sortBy", ())), *in_expression(operand)]
        case "$lookup" | "$graphLookup":
            local = _named([operand["localField"]] if "localField" in operand else [])
            return [*local, *in_expression([operand.get("let"), operand.get("startWith")])]
        case "$facet" | "$unionWith" | "$redact":  # A path in $redact starts at every depth.
            return ()
    return in_expression(operand)


def _named(names: Iterable[str]) -> list[Mention]:
    return [Mention(tuple(each.split("."))) for each in names]


def _flag(value: object) -> bool | None:
    """Whether a projection keeps or drops a field. None if it computes one."""
    return is_true(value) if is_flag(value) else None


def _projected(shape: Shape, spec: Doc) -> Shape:
    flags = {dotted: _flag(value) for dotted, value in flatten(spec)}
    deciding = [flags[each] for each in flags if each != "_id"] or list(flags.values())
    if False in deciding:
        return shape
    result: Shape = Built({})
    for dotted, flag in {"_id": True, **flags}.items():
        path = tuple(dotted.split("."))
        kept = _within(shape, path) if flag else None
        if flag is not False:
            result = _put(result, path, None if isinstance(kept, Lacking) else kept)
    return result


def _made_by(term: object) -> Shape:
    if isinstance(term, dict):
        return Built({name: _made_by(each) for name, each in term.items()})
    return None


def _with(shape: Shape, names: Iterable[str]) -> Shape:
    for dotted in names:
        shape = _put(shape, dotted.split("."), None)
    return shape


def _put(shape: Shape, path: Sequence[str], value: Shape) -> Shape:
    if not path:
        return value
    if not isinstance(shape, Built):
        shape = Built({}, False if isinstance(shape, Lacking) else shape)
    inner = _put(_within(shape, (path[0],)), path[1:], value)
    return Built({**shape.fields, path[0]: inner}, shape.others)


def _within(shape: Shape, path: Path) -> Shape:
    if isinstance(shape, Stored):
        return Stored(shape.collection, shape.path + path)
    if not path or not isinstance(shape, Built):
        return shape
    if path[0] in shape.fields:
        return _within(shape.fields[path[0]], path[1:])
    if path[0].isdigit():  # It may be an array's index.
        return None
    if shape.others is False:
        return Lacking(path[0], tuple(shape.fields))
    return _within(shape.others, path)
