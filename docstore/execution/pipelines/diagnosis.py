"""Find a pipeline's likely mistakes: fields and collections that are not there."""

from collections import defaultdict
from collections.abc import Iterator

from docstore.backends.seams import Catalog, Source, Target
from docstore.execution.surveys import (
    LEADING_MATCH,
    Mistake,
    Survey,
    report,
    survey_for,
    why_nothing_matched,
)
from docstore.language.mentions import Mention
from docstore.language.stages.lineage import Lacking, Lineage, Read, Stored
from docstore.language.values import Array


class Diagnosis:
    """What a user should hear about a pipeline that ran to its end."""

    def __init__(self, spec: Array, source: Source, database: Catalog | None) -> None:
        self._lineage, self._source, self._database = Lineage(spec), source, database
        # The mentions are kept by their collection's name, and the source's own under None.
        mentions = defaultdict[str | None, list[Mention]](list, {None: []})
        for read in self._lineage.reads:
            if isinstance(read.origin, Stored):
                mentions[read.origin.collection].append(
                    Mention(read.origin.path, read.mention.text)
                )
        self._surveys = {name: Survey(each) for name, each in mentions.items()}
        self._of_query = survey_for(spec[0].get("$match", {}) if spec else {})
        self.surveys = (self._of_query, self._surveys[None])
        """The source shows its documents to these surveys while the pipeline reads it."""

    def report(self, has_input: bool, has_results: bool, replaced: Target | None) -> None:
        if has_input:
            emptied = None if has_results else replaced
            report(list(self._of_collections()), emptied)
            report(self._of_fields(is_thorough=not has_results), emptied)
        else:
            report(why_nothing_matched(LEADING_MATCH, self._of_query, self._source), replaced)
            report(list(self._of_collections()))

    def _of_fields(self, is_thorough: bool) -> list[Mistake]:
        for name, survey in self._surveys.items():
            if name is None:
                survey.complete(self._source.batches, is_thorough)
            elif self._database is not None:
                survey.complete(self._database.source(name).batches, is_thorough)
        found: dict[Stored | Lacking, Mistake] = {}
        for read in self._lineage.reads:
            if read.origin not in found and (mistake := self._of_read(read)):
                found[read.origin] = mistake
        return list(found.values())

    def _of_collections(self) -> Iterator[Mistake]:
        for name, stage in self._lineage.collections.items():
            if self._database is not None and not self._database.source(name).exists():
                fault = f"{stage} reads the collection {name!r}, which is not there"
                yield Mistake.of_name(fault, name, self._database.collection_names())

    def _of_read(self, read: Read) -> Mistake | None:
        subject, origin = f"{read.stage} reads", read.origin
        if isinstance(origin, Lacking):
            fault = f"{subject} {'.'.join(read.mention.path)!r}, which earlier stages leave out"
            return Mistake.of_name(fault, origin.name, origin.known)
        where = f" of {origin.collection!r}" if origin.collection else ""
        mention = Mention(origin.path, read.mention.text)
        return self._surveys[origin.collection].mistake(mention, subject, where, read.made)
