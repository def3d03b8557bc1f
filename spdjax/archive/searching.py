"""Read queries, and answer each with named moments."""

import math
from contextlib import closing
from typing import Any, NamedTuple

from spdjax.archive.confirming import MOST_REFUTED, confirmed
from spdjax.archive.file import File
from spdjax.archive.matching import Hit, Matcher
from spdjax.archive.reading import Query, queries
from spdjax.data.sources import Note


class Match(NamedTuple):
    """A set that was found."""

    name: str
    label: str | None
    distance: float  # from 0 to 1; with a trained model, the bits in which the codes differ
    start: float | None  # of the moment, in seconds; None for pictures
    end: float | None
    copy: bool  # whether it is the same footage as the query


class Answer(NamedTuple):
    """A query and its matches, the best first."""

    query: str
    label: str | None
    start: float | None  # the times of the query's first and last frames that show something
    end: float | None
    matches: list[Match]


def answers(
    file: File, model: Any, paths: list[str], k: int, note: Note | None, progress: bool
) -> list[Answer]:
    answered: list[Answer] = []
    with closing(queries(model, paths, note, progress)) as batches:
        for batch in batches:  # a writer has to wait while a batch is matched, but not longer
            with file.reading() as catalogue:
                if not len(catalogue):
                    raise ValueError(f"{file.name} is empty: fill it with 'spdjax index --add'")
                if note and not answered and not catalogue.column("firsts").all():
                    note(f"Run 'spdjax update' on {file.name}, so that searches can tell copies.")
                matcher = Matcher(catalogue)
                # Other takes of a query's scene may come before its copy, so more are needed.
                searches = [(query.name, matcher.best(query, k + MOST_REFUTED)) for query in batch]
            for query, hits in zip(batch, confirmed(searches, note), strict=True):
                answered.append(_answer(query, hits[:k]))
    return answered


def as_match(hit: Hit, in_bits: bool = False) -> Match:
    distance = hit.bits if in_bits else round(hit.distance, 5)
    times = _seconds(hit.start), _seconds(hit.end)
    return Match(hit.member.name, hit.member.label, distance, *times, hit.copy)


def _answer(query: Query, hits: list[Hit]) -> Answer:
    matches = [as_match(hit, in_bits=bool(query.codes.shape[1])) for hit in hits]
    label = query.label or next((m.label for m in matches if m.name == query.name), None)
    times = _seconds(query.long_codes["start"][0]), _seconds(query.long_codes["end"][-1])
    return Answer(query.name, label, *times, matches)


def _seconds(time: float) -> float | None:
    return None if math.isnan(time) else round(float(time), 2)
