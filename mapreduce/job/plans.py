"""Decide which of a job's functions are compiled, and say why the others are not."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mapreduce.errors import brief, refusal
from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.functions.compiled.programs import Compiled
from mapreduce.functions.kinds import Function
from mapreduce.native.fields import Fields
from mapreduce.native.machine.tree import DOCUMENT, KEY, VALUES, node


@dataclass
class Plan:
    """A program for each of a job's functions that has one."""

    maps: list[Compiled | None] = field(default_factory=list)
    combine: Compiled | None = None
    reduce: Compiled | None = None
    is_finalized: bool = False
    """Whether the program of `reduce` leaves nothing for a finalize to do."""
    why: list[str] = field(default_factory=list)


def reason_not_to_compile(is_wanted: object, workers: int | None) -> str | None:
    if not isinstance(is_wanted, bool):
        raise refusal(f"compile must be True or False, not {brief(is_wanted)}")
    if not is_wanted:
        return "compile=False"
    if workers == 1:
        return "workers=1 runs the functions themselves"
    has_debugger = sys.gettrace() is not None
    if sys.version_info >= (3, 12):
        has_debugger |= sys.monitoring.get_tool(sys.monitoring.DEBUGGER_ID) is not None
    return "a debugger or a tracer is running" if has_debugger else None


@dataclass
class Planner:
    """Compiles as many of a job's functions as it safely can.

    A program holds the globals that it reads as constants, and an interpreted function may set
    those. So a function that runs after or beside an interpreted one may read none.
    """

    scope: Mapping[str, object]
    scoped: Sequence[dict[str, object]]
    """The globals in which the entries of `scope` stand."""

    def plan(
        self,
        maps: Sequence[Function],
        combine: Function | None,
        reduce: Function | None,
        finalize: Function | None,
    ) -> Plan:
        plan = self._map_side(maps, combine, may_read_outside=True)
        is_pure = not plan.why
        if not is_pure and (len(maps) > 1 or combine):
            plan = self._map_side(maps, combine, may_read_outside=False)
        plan.reduce = self._compiled(plan, "reduce", is_pure, reduce) if reduce else None
        plan.is_finalized = finalize is None
        if reduce and plan.reduce and finalize:
            whole = self._compiled(plan, "finalize", is_pure, reduce, finalize)
            plan.reduce = whole or self._compiled(plan, "reduce", False, reduce)
            plan.is_finalized = whole is not None
        elif finalize:
            plan.why.append("finalize: is compiled only together with a reduce")
        return plan

    def _map_side(
        self, maps: Sequence[Function], combine: Function | None, may_read_outside: bool
    ) -> Plan:
        plan = Plan()
        plan.maps = [self._compiled(plan, "map", may_read_outside, each) for each in maps]
        if combine:
            plan.combine = self._compiled(plan, "combine", may_read_outside, combine)
        return plan

    def _compiled(
        self,
        plan: Plan,
        role: str,
        may_read_outside: bool,
        function: Function,
        finalize: Function | None = None,
    ) -> Compiled | None:
        builder = Builder(role == "map", self.scope, self.scoped, may_read_outside)
        try:
            tree = function.translated(builder, [DOCUMENT] if builder.is_map else [KEY, VALUES])
            if finalize:
                tree = finalize.translated(builder, [KEY, node("as_documents", tree)])
            program = builder.program(tree)
        except Uncompilable as cause:
            place = f"{role}, line {cause.line}" if cause.line else role
            plan.why.append(f"{place}: {cause}")
            return None
        fields: Fields = None if builder.fields is None else dict.fromkeys(builder.fields)
        return Compiled(tree, fields, program)
