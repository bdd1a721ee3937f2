"""The server's `mapReduce` command, run by our engine."""

from collections.abc import Mapping
from typing import Any

from mapreduce.errors import codes, refusal


def is_map_reduce(command: Any) -> bool:
    return (command if isinstance(command, str) else next(iter(command), "")) in (
        "mapReduce",
        "mapreduce",
    )


def run_command(
    database: Any, command: Any, value: Any, options: Mapping[str, Any]
) -> dict[str, Any]:
    rest = {**({command: value} if isinstance(command, str) else command), **options}
    name = rest.pop(next(iter(rest)))
    if missing := [each for each in ("map", "reduce", "out") if rest.get(each) is None]:
        raise refusal(
            f"the mapReduce command needs {missing[0]!r}; add it", codes.IDL_FAILED_TO_PARSE
        )
    response = database[getattr(name, "name", name)].map_reduce(full_response=True, **rest)
    return {field: response[field] for field in ("results", "result", "ok") if field in response}
