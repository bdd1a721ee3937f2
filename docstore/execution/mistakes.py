"""Tell the caller of a likely mistake, and keep it from emptying a target."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from docstore.backends.seams import Source, Target
from docstore.execution.arguments import outline
from docstore.execution.surveys import Mistake, Survey
from docstore.language.mentions import Mention, in_filter
from mapreduce.errors import refusal
from mapreduce.errors.tracebacks import warn_caller

LEADING_MATCH = "stage 1 ($match)"


def survey_for(query: Mapping[str, Any]) -> Survey:
    """It does no work until it is asked to."""

    def mentions() -> Iterator[Mention]:
        yield from in_filter(outline(query))

    return Survey(mentions(), is_of_query=True)


def why_nothing_matched(subject: str, survey: Survey, source: Source) -> list[Mistake]:
    survey.complete(source.batches, is_thorough=True)
    return survey.mistakes(f"{subject} matches nothing. It names")


def report(mistakes: Sequence[Mistake], emptied: Target | None = None) -> None:
    """`emptied` is a target that is about to lose its documents, perhaps because of these."""
    certain = [each for each in mistakes if each.has_mend]
    if certain and emptied is not None and not emptied.is_empty():
        raise refusal(
            f"{certain[0].message}\nThis would empty {emptied.name!r}, which is left as it was; "
            "mend that, or drop the target if it is meant"
        )
    for each in dict.fromkeys(mistakes):
        warn_caller(each.message, each.category)
