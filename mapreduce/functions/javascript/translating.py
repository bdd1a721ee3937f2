"""Translate a runtime's function, if nothing else in the runtime can change what it means."""

from collections.abc import Iterator, Sequence

from bson import Code

from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.functions.compiled.javascript.names import Closure, Globals, function_in
from mapreduce.functions.compiled.javascript.statements import Translation
from mapreduce.functions.javascript import wire
from mapreduce.functions.javascript.runtime import WORD, Runtime, code_in
from mapreduce.native.machine.tree import KEY, VALUES, Node


def translated(runtime: Runtime, number: int, builder: Builder, arguments: Sequence[Node]) -> Node:
    outside = _globals_of(runtime)
    functions = list(_functions_of(runtime, outside))
    translation = Translation(builder, outside)
    tree = translation.of(functions[number], arguments)
    texts = [functions[number].syntax.text, *outside.texts]
    if translation.undeclared and any("use strict" in text for text in texts):
        raise Uncompilable(f"assigns to {min(translation.undeclared)}, which is not declared")
    if builder.may_read_outside and not translation.undeclared:
        return tree
    # A function of the job that cannot be translated may alter a built-in, or read our globals.
    for (role, _), function in zip(runtime.sources, functions, strict=True):
        try:
            Translation(Builder(role == "map"), outside).of(function, [KEY, VALUES])
        except Uncompilable:
            builder.rely_on("JavaScript's built-ins")
            words = WORD.findall("\n".join([function.syntax.text, *outside.texts]))
            if shared := translation.undeclared.keys() & words:
                raise Uncompilable(f"sets {min(shared)}, a global that {role} may read") from None
    return tree


def _globals_of(runtime: Runtime) -> Globals:
    data, functions = {}, {}
    for name, value in runtime.scope.items():
        if isinstance(value, Code):
            functions[name] = runtime.evaluated[str(value)]
        elif any(code_in(value)):
            raise Uncompilable(f"is in a job that has code within {name}")
        else:
            [data[name]] = wire.loads(wire.dumps([value]))
    files = {source.file for _, source in runtime.sources if source.file}
    return Globals(runtime.built_ins, data, functions, sorted(files))


def _functions_of(runtime: Runtime, outside: Globals) -> Iterator[Closure]:
    for role, (text, file) in runtime.sources:
        function = outside.values.get(text) if file else function_in(runtime.evaluated[text])
        if not isinstance(function, Closure):
            raise Uncompilable(f"is in a job whose {role} is not written out as a function")
        yield function
