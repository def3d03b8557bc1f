"""Find the sets in a folder, and read labels and a split from where they lie."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from spdjax.data.media import PICTURES, VIDEOS, is_animation
from spdjax.data.sources import SPLITS, Source, has_suffix
from spdjax.data.variables import is_array_file

_SYSTEM = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_FRAMES = re.compile(r"images?|imgs?|frames?|rgb|colou?r", re.IGNORECASE)
_MASKS = re.compile(r"(.*[\W_])?(masks?|maps?|seg\w*|annot\w*|labels?|gt|depth|thumb\w*)", re.I)
_NUMBER = re.compile(r"(\d+)")
_MOST_ASIDES = 3


class _Contents(NamedTuple):
    folders: list[Path]
    clips: list[str]
    pictures: list[str]
    arrays: list[str]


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
    deeper = [source.files[0] for source in sources if len(source.path.parts) > len(root.parts) + 1]
    if deeper and not any(map(is_array_file, deeper)):  # so arrays at the top are notes on them
        sources = [source for source in sources if not is_array_file(source.files[0])]
    if empty:
        _check_empty(empty, sources)
    return sources


def label_sets(sources: list[Source], root: Path) -> list[Source]:
    """The sets with the labels and the split that the folders above them give."""
    places = [source.path.parts[len(root.parts) :] for source in sources]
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


def _check_empty(folders: list[Path], sources: list[Source]) -> None:
    """Refuse a folder without sets that stands where a set or a class would."""
    set_parents = {source.path.parent for source in sources if source.path.is_dir()}
    class_parents = {source.path.parent.parent for source in sources}
    for folder in folders:
        if folder.parent in set_parents or (folder.parent in class_parents and not _list(folder)):
            raise ValueError(f"{folder} holds no pictures or videos: fill it or remove it")


def _walk(folder: Path, empty: list[Path], above: frozenset[Path]) -> list[Source]:
    if (real := folder.resolve()) in above:
        raise ValueError(f"{folder} is a link to a folder above it: remove the link")
    folders, clips, pictures, arrays = _sorted_out(folder)
    hollow: list[Path] = []
    walk = functools.cache(lambda sub: _walk(sub, hollow, above | {real}))

    # Names such as "maps" and "depth" mean masks beside frames, and classes anywhere else.
    plain = [sub for sub in folders if not _MASKS.fullmatch(sub.name)]
    filled = [sub.name for sub in plain if walk(sub)]
    if len(pictures) > 1 or (filled and all(map(_FRAMES.fullmatch, filled))):
        folders = plain
    elif clips:
        folders = [sub for sub in folders if sub in plain or not _sorted_out(sub).pictures]
    below = [source for sub in folders for source in walk(sub)]

    rivals = clips or (arrays and len(pictures) == 1) or not _are_asides(below, folder, pictures)
    if pictures and not rivals:
        return [Source(folder, pictures)]
    if len(pictures) > 1:
        raise ValueError(
            f"{folder} is ambiguous: it holds loose pictures, such as {Path(pictures[0]).name}, "
            f"beside {clips[0] if clips else below[0].path}. Give each set a folder of its own"
        )
    if above and not clips and len(below) == 1 and _FRAMES.fullmatch(below[0].path.name):
        return [below[0]._replace(path=folder)]  # set/images/frame.jpg
    found = [Source(Path(file), [file]) for file in (*clips, *arrays)] + below
    empty.extend(hollow if found else [folder])
    return found


def _sorted_out(folder: Path) -> _Contents:
    contents = _Contents([], [], [], [])
    for entry in _list(folder):
        if entry.is_dir():
            contents.folders.append(folder / entry.name)
        elif has_suffix(entry.name, PICTURES):
            (contents.clips if is_animation(entry.path) else contents.pictures).append(entry.path)
        elif has_suffix(entry.name, VIDEOS):
            contents.clips.append(entry.path)
        elif is_array_file(entry.name):
            contents.arrays.append(entry.path)
        elif "." not in entry.name and not Path(entry).exists():  # as on a drive that is unplugged
            raise ValueError(f"{entry.path} is a link to nothing: mend it or remove it")
    if stems := _stems(contents.clips):  # a picture or an array with a clip's name is about it
        for files in (contents.pictures, contents.arrays):
            files[:] = [file for file in files if Path(file).stem not in stems]
    return contents


def _stems(files: Iterable[str]) -> set[str]:
    return {Path(file).stem for file in files}


def _list(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name not in _SYSTEM]
    return sorted(kept, key=lambda entry: _natural(entry.name))


@functools.lru_cache(2**14)  # most sets name their frames alike
def _natural(name: str) -> tuple[list[Any], str]:
    """A key that puts frame2 before frame10."""
    parts = _NUMBER.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def _are_asides(below: list[Source], folder: Path, pictures: list[str]) -> bool:
    """Whether the sets below some pictures are masks, by their number or names, or else notes."""
    if len(pictures) < 2:
        return not below
    others = [source for source in below if not is_array_file(source.path)]
    return len(others) <= _MOST_ASIDES and all(
        source.path.is_dir()
        and source.path.parent == folder
        and (len(source.files) == len(pictures) or _stems(source.files) <= _stems(pictures))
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
