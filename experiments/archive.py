"""Measure how well an archive with no labels finds classes, copies, excerpts and stills."""

import argparse
import itertools
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from experiments import archive_peers as peers
from experiments import archive_queries as made
from experiments.archive_queries import Case, source
from spdjax import Archive, metrics
from spdjax.archive import Match
from spdjax.cli.parser import positive
from spdjax.data.finding import list_sets

Row = tuple[str, str, str]  # what is measured, spdjax's figure, and the peer's

_NEAR = 2.0  # seconds by which an excerpt's start may be missed
_SAME = {  # UCF-101 itself holds this footage twice, under the names of different source videos
    "v_TrampolineJumping_g12_c05": "v_TrampolineJumping_g08_c01",
    "v_TrampolineJumping_g13_c01": "v_TrampolineJumping_g04_c03",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.archive", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder that holds ucf10/ and lfw/, each with train/ and test/")
    add("--split", choices=("train", "test"), default="test", help="where the queries come from")
    add("--count", type=positive, default=100, help="the most queries of each kind (default: 100)")
    add("--output", type=Path, default=Path("results/archive"), help="for queries and indexes")
    args = parser.parse_args()
    data, folder = args.data.absolute(), args.output.absolute() / args.split
    folder.mkdir(parents=True, exist_ok=True)
    print("| Per cent | spdjax | Peer |\n|---|---:|---:|")
    for row in rows(data, args.split, args.count, folder):
        print(f"| {' | '.join(row)} |", flush=True)


def rows(data: Path, split: str, count: int, folder: Path) -> Iterator[Row]:
    for name in ("lfw", "ucf10"):
        yield from classes(data / name, split, folder)
    clips = _sets(data / "ucf10" / split)
    archive = Archive(shutil.copy(folder / "ucf10.index", folder / "whole.index"))
    archive.add(data / "ucf10" / split)
    edited = made.copies(clips, count, folder)
    yield from copies(archive, edited)
    yield from false_copies(archive, clips)
    stills = made.stills(clips, count, folder)
    found = [match.name for match in _firsts(archive, stills)]
    yield "A still: the right source video first", _percent(map(_same_source, stills, found)), ""
    yield excerpts(made.excerpts(clips, count, folder), folder)
    others = _sets(data / "ucf10" / "train") if split == "test" else []
    yield duplicates(
        [*made.one_of_each_source(clips), *made.one_of_each_source(others)], edited, folder
    )


def classes(data: Path, split: str, folder: Path) -> Iterator[Row]:
    """Rank the training sets for each query, in an archive built at once and in one that grew."""
    sets, queries = _sets(data / "train"), _sets(data / split)
    whole, grown = (Archive(folder / f"{n}.index", replace=True) for n in (data.name, "grown"))
    whole.add(data / "train")
    for paths in (sets[0], *sorted((data / "train").iterdir())):
        grown.add(paths)
    rows = {str(path): row for row, path in enumerate(sets)}

    def scores(archive: Archive) -> str:
        answers = archive.search(queries, 3 * len(sets))
        orders = [list(dict.fromkeys(rows[m.name] for m in each.matches)) for each in answers]
        return _class_scores(np.array(orders), queries, sets)

    by_peer = peers.by_mean_token(queries, sets, folder.parent / f"peer_{data.name}.npz")
    yield f"{data.name}: class mAP; first hit", scores(whole), _class_scores(by_peer, queries, sets)
    yield f"{data.name}: the same, grown from one set, class by class", scores(grown), ""


def copies(archive: Archive, edited: dict[str, list[Case]]) -> Iterator[Row]:
    clips = [Path(member.name) for member in archive.sets()]
    cases = list(itertools.chain(*edited.values()))
    matches = _firsts(archive, cases)
    found = [Path(match.name) for match in matches], peers.by_pdq([c.query for c in cases], clips)
    right = np.array(found, object) == np.array([case.original for case in cases], object)
    for kind, own in zip(edited, np.split(right, len(edited), 1), strict=True):
        yield f"A {kind} copy: the right clip first", _percent(own[0]), _percent(own[1])
    title = f"All {len(cases)} copies, among {len(clips)} clips"
    yield f"{title}: the right clip first", _percent(right[0]), _percent(right[1])
    ours, theirs = (_percent(map(_same_source, cases, each)) for each in found)
    yield f"{title}: the right source video first", ours, theirs
    yield f"{title}: marked as a copy", _percent(match.copy for match in matches), ""


def false_copies(archive: Archive, clips: list[Path]) -> Iterator[Row]:
    """How often an unedited clip is given a copy that is other footage."""
    answers = archive.search(clips)
    for kind, same in (("another source video", False), ("its own source video", True)):
        wrong = (
            any(
                match.copy and match.name != each.query
                for match in each.matches
                if (source(match.name) == source(each.query)) == same
            )
            for each in answers
        )
        yield f"Clips that have other footage of {kind} marked as a copy", _percent(wrong), ""


def excerpts(cases: list[Case], folder: Path) -> Row:
    archive = Archive(folder / "reels.index", replace=True)
    archive.add({case.original for case in cases})
    right = (
        Path(match.name) == case.original and abs((match.start or 0) - case.start) <= _NEAR
        for case, match in zip(cases, _firsts(archive, cases), strict=True)
    )
    return "A 3-second excerpt: the right reel, and its start within 2 s", _percent(right), ""


def duplicates(clips: list[Path], edited: dict[str, list[Case]], folder: Path) -> Row:
    """Precision and recall over pairs. Each clip gets one copy, so no chain of copies can help."""
    cases = list(itertools.chain(*edited.values()))
    shuffled = (cases[place] for place in np.random.default_rng(4).permutation(len(cases)))
    chosen = {case.original: case.query for case in shuffled}
    archive = Archive(folder / "duplicates.index", replace=True)
    archive.add([*clips, *chosen.values()])
    groups = ([Path(match.name) for match in group] for group in archive.duplicates())
    found = {frozenset(pair) for group in groups for pair in itertools.combinations(group, 2)}
    precision = _percent(len({_SAME.get(path.stem, path.stem) for path in p}) == 1 for p in found)
    recall = _percent(frozenset(pair) in found for pair in chosen.items())
    return (
        f"`duplicates` among {len(archive)} clips: precision; recall",
        f"{precision}; {recall}",
        "",
    )


def _class_scores(orders: np.ndarray, queries: Sequence[Path], sets: Sequence[Path]) -> str:
    """A set from the query's own source is left out, as only training queries have."""
    labels, sources = np.array([(path.parent.name, _origin(path)) for path in sets]).T
    precisions, firsts = [], []
    for query, order in zip(queries, orders, strict=True):
        ranked, label = labels[order[sources[order] != _origin(query)]], query.parent.name
        if label in ranked:
            ranks = np.arange(len(ranked))[None]
            precisions.append(metrics.mean_average_precision(ranks, [label], ranked))
            firsts.append(ranked[0] == label)
    return f"{_percent(precisions)}; {_percent(firsts)}"


def _origin(path: Path) -> str:
    return source(path) if path.suffix else str(path)


def _sets(folder: Path) -> list[Path]:
    return [each.path for each in list_sets(folder, labelled=False)]


def _firsts(archive: Archive, cases: list[Case]) -> list[Match]:
    return [answer.matches[0] for answer in archive.search([case.query for case in cases], k=1)]


def _same_source(case: Case, found: str | Path) -> bool:
    return source(found) == source(case.original)


def _percent(values: Iterable[float]) -> str:
    return f"{100 * np.mean(list(values)):.1f}"


if __name__ == "__main__":
    main()
