"""Definitions that cloudpickle can name, but cannot copy whole."""

import functools
import sys
from collections.abc import Callable
from enum import Enum
from types import FunctionType
from typing import Any

CACHED_FUNCTION = type(functools.cache(len))


def reduce_decorated(value: Any) -> tuple[object, ...] | None:
    """Apply one of functools' decorators anew, with none of its caches or locks."""
    if isinstance(value, CACHED_FUNCTION):
        return _cached, (value.__wrapped__, value.cache_parameters())
    if isinstance(value, functools.cached_property):
        return functools.cached_property, (value.func,), {"attrname": value.attrname}
    if isinstance(value, FunctionType) and {"registry", "dispatch"} <= vars(value).keys():
        registry = dict(vars(value)["registry"])
        return functools.singledispatch, (repr,), registry, None, None, _register_all
    return None


def own_generator(value: object) -> str | None:
    """The name of a module's global random generator, if `value` is one. Each process has one."""
    for module in "random", "numpy.random":
        shuffle = getattr(sys.modules.get(module), "shuffle", None)
        if shuffle and value is getattr(shuffle, "__self__", shuffle):
            return f"{module}:shuffle.__self__"
    return None


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _register_all(dispatcher: Any, registry: dict[type, Callable[..., object]]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


def with_all_members(enum: type[Enum], reduced: tuple[Any, ...]) -> tuple[object, ...]:
    """Add an enum's aliases, and its members' own attributes, to cloudpickle's recipe for it."""
    build, (bases, name, qualname, _, *rest), (attributes, slots), *_, set_state = reduced
    members = enum.__members__
    values = {alias: member.value for alias, member in members.items()}
    others = {key: attributes[key] for key in attributes if key not in members}
    own = {
        alias: {key: entry for key, entry in vars(member).items() if not key.endswith("_")}
        for alias, member in members.items()
    }
    state = set_state, (others, slots), own
    return build, (bases, name, qualname, values, *rest), state, None, None, _set_enum_state


def _set_enum_state(enum: type[Enum], state: tuple[Any, ...]) -> None:
    set_state, class_state, own = state
    set_state(enum, class_state)
    for alias, attributes in own.items():
        vars(enum[alias]).update(attributes)
