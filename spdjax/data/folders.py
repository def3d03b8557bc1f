"""Find the sets in a folder, and read labels and a split from where they lie."""

import os
import re
from collections import Counter
from pathlib import Path

from spdjax.data.media import PICTURES, is_clip
from spdjax.data.sources import SPLITS, Source
from spdjax.data.variables import is_array_file

_SYSTEM = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_FRAMES = re.compile(r"images?|imgs?|frames?|rgb|colou?r", re.IGNORECASE)
_MASKS = re.compile(r"(.*[\W_])?(masks?|maps?|seg\w*|annot\w*|labels?|gt|depth|thumb\w*)", re.I)
_MOST_ASIDES = 3


class AmbiguousLabels(ValueError):
    """The sets in a folder are clear, but which folders name their classes is not."""

    def __str__(self) -> str:
        return (
            f"the labels are ambiguous: {self.args[0]}. Arrange the sets as class/set/frame.jpg or "
            "class/clip.mp4, optionally under train/ and test/, or list them in a CSV file"
        )


def find_sets(root: Path) -> list[Source]:
    """Every set under `root`, without labels, in natural order."""
    empty: list[Path] = []
    sources = _walk(root, empty, frozenset())
    if not sources:
        raise ValueError(f"{root} holds no pictures, videos or array files")
    deeper = [source.path for source in sources if source.path.parent != root]
    if deeper and not any(map(is_array_file, deeper)):  # so arrays at the top are notes on them
        sources = [source for source in sources if not is_array_file(source.path)]
    set_parents = {source.path.parent for source in sources if source.path != source.files[0]}
    class_parents = {source.path.parent.parent for source in sources}
    for folder in empty:
        if folder.parent in set_parents or (folder.parent in class_parents and not _list(folder)):
            raise ValueError(f"{folder} holds no pictures or videos: fill it or remove it")
    return sources


def label_sets(sources: list[Source], root: Path) -> list[Source]:
    """The sets with the labels and the split that the folders above them give."""
    places = [source.path.relative_to(root).parts for source in sources]
    depth = Counter(map(len, places)).most_common(1)[0][0]
    usual = next(s for s, place in zip(sources, places, strict=True) if len(place) == depth)
    for source, place in zip(sources, places, strict=True):
        if len(place) != depth:
            raise AmbiguousLabels(f"{source.path} and {usual.path} lie at different depths")
    levels = [[place[level] for place in places] for level in range(depth - 1)]
    while len(levels) > 1 and len(set(levels[0])) == 1 and not _is_split(levels[0]):
        levels.pop(0)  # a wrapper, as unpacking an archive leaves
    blank = [None] * len(sources)
    is_train = (
        [SPLITS[n.lower()] for n in levels.pop(0)] if levels and _is_split(levels[0]) else blank
    )
    if len(levels) > 1 and len({source.path.parent for source in sources}) == len(sources):
        levels.pop()  # class/set/clip.mp4
    if len(levels) > 1:
        raise AmbiguousLabels(f"any of the folders above {usual.path} could be its class")
    labels = (
        levels[0] if levels else blank if is_train is blank else _suffix_labels(sources) or blank
    )
    return [
        source._replace(label=label, is_train=side)
        for source, label, side in zip(sources, labels, is_train, strict=True)
    ]


def _walk(folder: Path, empty: list[Path], above: frozenset[Path]) -> list[Source]:
    if (real := folder.resolve()) in above:
        raise ValueError(f"{folder} is a link to a folder above it: remove the link")
    entries = _list(folder)
    folders = [folder / entry.name for entry in entries if entry.is_dir()]
    files = [folder / entry.name for entry in entries if not entry.is_dir()]
    clips = [file for file in files if is_clip(file)]
    stems = {clip.stem for clip in clips}  # a picture or an array with a clip's name is about it
    others = [file for file in files if not stems or file.stem not in stems]
    pictures = [file for file in others if file.suffix.lower() in PICTURES]
    arrays = [file for file in others if is_array_file(file)]

    has_frames = len(pictures) > 1 or any(_FRAMES.fullmatch(sub.name) for sub in folders)
    folders = [sub for sub in folders if not (has_frames and _MASKS.fullmatch(sub.name))]
    hollow: list[Path] = []
    below = [source for sub in folders for source in _walk(sub, hollow, above | {real})]
    rivals = clips or (arrays and len(pictures) == 1) or not _are_asides(below, pictures)
    if pictures and not rivals:
        return [Source(folder, pictures)]
    if len(pictures) > 1:
        rival = clips[0] if clips else below[0].path
        raise ValueError(
            f"{folder} is ambiguous: it holds loose pictures, such as {pictures[0].name}, beside "
            f"{rival.name}. Give each set of pictures a folder of its own"
        )
    if above and not clips and len(below) == 1 and _FRAMES.fullmatch(below[0].path.name):
        return [below[0]._replace(path=folder)]  # set/images/frame.jpg
    found = [Source(file, [file]) for file in (*clips, *arrays)] + below
    empty.extend(hollow if found else [folder])
    return found


def _list(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if not _is_clutter(e)), key=lambda e: _natural(e.name))


def _is_clutter(entry: os.DirEntry[str]) -> bool:
    return entry.name.startswith(".") or entry.name in _SYSTEM


def _natural(name: str) -> tuple[list[str | int], str]:
    """A key that puts frame2 before frame10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _are_asides(below: list[Source], pictures: list[Path]) -> bool:
    """Whether the sets found below some pictures can only be masks or notes for them."""
    if len(pictures) < 2:
        return not below
    others = [source for source in below if not is_array_file(source.path)]
    return len(others) <= _MOST_ASIDES and all(
        source.path.is_dir()
        and source.path.parent == pictures[0].parent
        and len(source.files) <= len(pictures)
        for source in others
    )


def _is_split(names: list[str]) -> bool:
    return all(name.lower() in SPLITS for name in names)


def _suffix_labels(sources: list[Source]) -> list[str] | None:
    """The labels of Brooks's AFEW layout, `{train,val}/*_<label>.npy`."""
    matches = [re.fullmatch(r".+_(\d+)\.npy", source.path.name) for source in sources]
    labels = [str(int(match[1])) for match in matches if match]
    # Numbers that do not repeat within a folder count files, as in clip_1.npy and clip_2.npy.
    classes = {(source.path.parent, label) for source, label in zip(sources, labels, strict=False)}
    return labels if len(labels) == len(sources) > len(classes) else None
