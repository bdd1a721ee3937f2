"""Compile the two sides of a leg that ends in a group, and say why one cannot be."""

from dataclasses import dataclass, field

from docstore.language.compiled.stages import folding, mapping, reducing
from docstore.language.stages.kinds import Pipeline
from docstore.language.stages.outlines import Grouping
from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.functions.compiled.programs import Compiled


@dataclass
class Programs:
    map: Compiled | None = None
    reduce: Compiled | None = None
    fold: Compiled | None = None
    why: list[str] = field(default_factory=list)


def programs_for(pipeline: Pipeline, start: int, middle: int) -> Programs:
    """For the steps from `start` to a keyed one at `middle`, if there is one."""
    steps, labels, programs = pipeline.steps, pipeline.labels, Programs()
    group = steps[middle].outline if middle < len(steps) else None
    if not isinstance(group, Grouping):
        programs.why += (f"{each}: leads to no $group" for each in labels[start:middle][:1])
        return programs
    outlines = [(labels[index], steps[index].outline) for index in range(start, middle + 1)]
    try:
        tree = mapping(builder := Builder(is_map=True), outlines, pipeline.scope.values)
        programs.map = Compiled(tree, None, builder.program(tree))
        tree = reducing(builder := Builder(is_map=False), group)
        programs.reduce = Compiled(tree, None, builder.program(tree))
        if folded := folding(builder := Builder(is_map=False), group):
            programs.fold = Compiled(folded, None, builder.program(folded))
    except Uncompilable as refusal:
        programs.why.append(f"{refusal.place or labels[middle]}: {refusal}")
    return programs
