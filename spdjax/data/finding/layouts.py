"""Take the labels and the train/test split of some sets from the folders that they lie in."""

import re
from collections import Counter
from pathlib import Path

from spdjax.data.sources import SPLITS, Source


class AmbiguousLabels(ValueError):
    """The sets in a folder are clear, but which folders name their classes is not."""

    def __str__(self) -> str:
        return (
            f"the labels are ambiguous: {self.args[0]}. Arrange the sets as class/set/frame.jpg or "
            "class/clip.mp4, optionally under train/ and test/, or list them in a CSV file"
        )


def label_sets(sources: list[Source], root: Path) -> list[Source]:
    """The sets with the labels and the split that the folders above them give."""
    if not sources:
        return []
    places = [source.path.parts[len(root.parts) :] for source in sources]
    depth = Counter(map(len, places)).most_common(1)[0][0]
    usual = next(s for s, place in zip(sources, places, strict=True) if len(place) == depth)
    for source, place in zip(sources, places, strict=True):
        if len(place) != depth:
            raise AmbiguousLabels(f"{source.path} and {usual.path} lie at different depths")
    levels = [[place[level] for place in places] for level in range(depth - 1)]
    while len(levels) > 1 and len(set(levels[0])) == 1 and not _is_split(levels[0]):
        levels.pop(0)  # one folder around everything, as unpacking a zip file leaves
    blank = [None] * len(sources)
    is_train = (
        [SPLITS[n.lower()] for n in levels.pop(0)] if levels and _is_split(levels[0]) else blank
    )
    if len(levels) > 1 and _name_sets(levels[-1], sources):
        levels.pop()  # the layout is class/set/clip.mp4
    if len(levels) > 1:
        raise AmbiguousLabels(f"any of the folders above {usual.path} could be its class")
    if levels and {SPLITS.get(name.lower()) for name in levels[0]} >= {True, False}:
        raise AmbiguousLabels(f"the folders in {root} could be classes, or the parts of a split")
    labels = (
        levels[0] if levels else blank if is_train is blank else _suffix_labels(sources) or blank
    )
    return [
        source._replace(label=label, is_train=side)
        for source, label, side in zip(sources, labels, is_train, strict=True)
    ]


def _is_split(names: list[str]) -> bool:
    return all(name.lower() in SPLITS for name in names)


def _name_sets(names: list[str], sources: list[Source]) -> bool:
    """Whether the lowest folders hold one set each, and so are named after sets.

    A name without digits that occurs twice could be a class, and then the answer is no.
    """
    words = Counter(name for name in names if not re.search(r"\d", name))
    alone = len({source.path.parent for source in sources}) == len(sources)
    return alone and max(words.values(), default=1) == 1


def _suffix_labels(sources: list[Source]) -> list[str] | None:
    """The labels of Brooks's AFEW layout, `{train,val}/*_<label>.npy`."""
    matches = [re.fullmatch(r".+_(\d+)\.npy", source.path.name) for source in sources]
    labels = [str(int(match[1])) for match in matches if match]
    # If no number repeats within a folder, as in clip_1.npy and clip_2.npy, they are not labels.
    classes = {(source.path.parent, label) for source, label in zip(sources, labels, strict=False)}
    return labels if len(labels) == len(sources) > len(classes) else None
