"""Say how a job would run, without running it."""

from collections.abc import Sequence

from docstore.execution.jobs.feeds import Feed
from docstore.language.values import Doc
from mapreduce.job.steps import Job


def explanation(job: Job, feeds: Sequence[Feed]) -> Doc:
    plan, why, inputs = job.plan, [*job.plan.why], []
    for number, feed in enumerate(feeds):
        access = feed.source.access(feed.selection, job.fields_read(number))
        takes_bson = access.is_bson or bool(feed.selection.sort)  # A sort gives BSON.
        if plan.maps[number] and not takes_bson:
            why.append("map: the source gives Python objects")
        why += (f"query: {each}" for each in access.why)
        inputs.append({"map": _how(plan.maps[number] and takes_bson), **access.described()})
    explained: Doc = {"map": _how(all(each["map"] == "compiled" for each in inputs))}
    explained |= {"reduce": _how(plan.reduce) if job.reducer else None}
    explained |= {"combine": _how(plan.combine)} if job.combiner else {}
    explained |= {"finalize": _how(plan.is_finalized)} if job.finalizer else {}
    return explained | (inputs[0] if len(inputs) == 1 else {"inputs": inputs}) | {"why": why}


def _how(is_compiled: object) -> str:
    return "compiled" if is_compiled else "interpreted"
