"""Expressions on documents."""

from typing import Final

from docstore.language.expressions.scope import Operator, Scope, is_call
from docstore.language.expressions.signatures import named, positional
from docstore.language.operands import mismatch
from docstore.language.values import MISSING, Array, Doc, Expression
from mapreduce.data.encoding import encode_as_is


def _to_array(document: Doc) -> Array:
    return [{"k": name, "v": value} for name, value in document.items()]


def _to_object(array: Array) -> Doc:
    result = {}
    for element in array:
        match element, array[0]:
            case [str(name), value], list() if "\0" not in name:
                result[name] = value
            case {"k": str(name), "v": value, **others}, dict() if "\0" not in name and not others:
                result[name] = value
            case _:
                raise mismatch("$arrayToObject", "[name, value] or {k, v} throughout", element, 1)
    return result


def _field_of(field: object, input: object) -> object:
    if type(field) is not str:
        raise mismatch("$getField", "a string", field)
    if input is None:
        return None
    return dict.get(input, field, MISSING) if isinstance(input, dict) else MISSING


def _get_field(name: str, operand: object, scope: Scope) -> Expression:
    if not isinstance(operand, dict) or is_call(operand):
        operand = {"field": operand, "input": "$$CURRENT"}
    return named(_field_of)(name, operand, scope)


def _set_field(field: object, input: Doc, value: object) -> Doc:
    if type(field) is not str or "\0" in field:
        raise mismatch("$setField", "a field's name", field)
    return {name: each for name, each in {**input, field: value}.items() if each is not MISSING}


def _unset_field(field: object, input: Doc) -> Doc:
    return _set_field(field, input, MISSING)


def _bson_size(document: Doc) -> int:
    return len(encode_as_is(document))


OPERATORS: Final[dict[str, Operator]] = {
    "$objectToArray": positional(_to_array),
    "$arrayToObject": positional(_to_object),
    "$getField": _get_field,
    "$setField": named(_set_field),
    "$unsetField": named(_unset_field),
    "$bsonSize": positional(_bson_size),
}
