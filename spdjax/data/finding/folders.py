"""Find the sets in a folder, without reading them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from spdjax.data.pictures import MOVING, is_animation, read_picture
from spdjax.data.sources import (
    PICTURES,
    VIDEOS,
    Report,
    Source,
    has_suffix,
    ignore,
    is_array_file,
    refuse,
)

MAX_DEPTH = 64
_SYSTEM = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_FRAMES = re.compile(r"images?|imgs?|frames?|rgb|colou?r", re.IGNORECASE)
_MASKS = re.compile(
    r"(.*[\W_])?(mask|map|seg|segmentation|annotation|label|gt|depth|thumb|thumbnail)s?", re.I
)
_NUMBER = re.compile(r"(\d+)")
EMPTY = "holds no pictures or videos"


def find_sets(
    root: Path, bad: Report = refuse, passed_over: Report = ignore, loose: bool = False
) -> list[Source]:
    """Every set under `root`, without labels, in natural order.

    `bad` is called with whatever may be data but cannot be used, such as a link to nothing or an
    empty set. `passed_over` is called with everything else that is left out, such as masks and
    files of other types. Several pictures that lie beside other sets are bad, unless `loose` is
    set, which makes each of them a set.
    """
    search = _Search(bad, passed_over, loose, [])
    sources = search.walk(root, ())
    if not sources:
        bad(root, f"{EMPTY}, and no array files")
        return []
    deeper = [
        source.files[0] for source in sources if source.path.parent not in (root, root.parent)
    ]
    if deeper and not any(map(is_array_file, deeper)):
        arrays = {source.path for source in sources if is_array_file(source.files[0])}
        search.leave_out(sorted(arrays), "is an array file beside folders of pictures or videos")
        sources = [source for source in sources if source.path not in arrays]
    if search.empty:  # an empty folder is bad where a set or a class should be
        set_parents = {source.path.parent for source in sources if source.path.is_dir()}
        class_parents = {source.path.parent.parent for source in sources}
        for folder, has_files in search.empty:
            if folder.parent in set_parents or (folder.parent in class_parents and not has_files):
                bad(folder, f"{EMPTY}: fill it or remove it")
            else:
                passed_over(folder, EMPTY)
    return sources


class _Contents(NamedTuple):
    folders: list[Path]
    clips: list[str]
    pictures: list[str]
    arrays: list[str]
    others: list[str]


class _Search(NamedTuple):
    """A walk through a tree of folders, with the options of `find_sets`."""

    bad: Report
    passed_over: Report
    loose: bool
    empty: list[tuple[Path, bool]]  # folders without sets, and whether they hold anything else

    def walk(self, folder: Path, above: tuple[Path, ...]) -> list[Source]:
        """The sets in `folder` and below it. `above` holds the real paths of its parents."""
        if (real := folder.resolve()) in above:
            self.bad(folder, "is a link to a folder above it: remove the link")
            return []
        if len(above) > MAX_DEPTH:
            self.bad(folder, f"lies deeper than the limit of {MAX_DEPTH} folders")
            return []
        try:
            folders, clips, pictures, arrays, others = self._contents(folder)
        except OSError as error:
            self.bad(folder, f"cannot be read: {error.strerror}")
            return []
        self.leave_out(others, "is not a picture, a video or an array file")
        masks = [sub for sub in folders if _is_masks(sub, folders, clips, pictures)]
        self.leave_out(masks, "is taken for the masks of the frames or clips beside it")
        inner = self._replace(empty=[])
        below = [s for sub in folders if sub not in masks for s in inner.walk(sub, (*above, real))]
        found = [Source(Path(file), [file]) for file in (*clips, *arrays)] + below

        if pictures and _are_annotations(found, pictures):
            self.leave_out((s.path for s in found), "is an array file inside a set of pictures")
            return [Source(folder, pictures)]
        if len(pictures) > 1 and self.loose:
            found += [Source(Path(file), [file]) for file in pictures]
        elif len(pictures) > 1:
            self.bad(
                folder,
                f"is ambiguous: it holds loose pictures, such as {Path(pictures[0]).name}, beside "
                f"{found[0].path}. Give each set a folder of its own, or list them in a CSV file",
            )
        else:
            self._leave_out_covers(pictures, "is taken for the cover of the sets beside it")
        if above and len(found) == len(below) == 1 and _FRAMES.fullmatch(below[0].path.name):
            return [below[0]._replace(path=folder)]  # the layout is set/images/frame.jpg
        self.empty.extend(inner.empty if found else [(folder, bool(folders or others))])
        return found

    def leave_out(self, paths: Iterable[str | Path], reason: str) -> None:
        for path in paths:
            self.passed_over(Path(path), reason)

    def _leave_out_covers(self, pictures: list[str], reason: str) -> None:
        for picture in pictures:
            try:
                if has_suffix(picture, MOVING):  # a damaged clip can look like a still
                    read_picture(picture, (1, 1))
                self.passed_over(Path(picture), reason)
            except ValueError:
                self.bad(Path(picture), "is damaged, or in an unknown format")

    def _contents(self, folder: Path) -> _Contents:
        contents = _Contents([], [], [], [], [])
        with os.scandir(folder) as entries:
            ordered = sorted(entries, key=lambda entry: _natural(entry.name))
        for entry in ordered:
            if entry.name.startswith(".") or entry.name in _SYSTEM:
                self.passed_over(Path(entry), "is hidden, or belongs to the system")
            elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
                self.bad(Path(entry), "is a link to nothing: mend it or remove it")
            elif entry.is_dir():
                contents.folders.append(folder / entry.name)
            elif not entry.is_file():
                contents.others.append(entry.path)
            elif has_suffix(entry.name, VIDEOS) or is_animation(entry.path):
                contents.clips.append(entry.path)
            elif has_suffix(entry.name, PICTURES):
                contents.pictures.append(entry.path)
            elif is_array_file(entry.name):
                contents.arrays.append(entry.path)
            else:
                contents.others.append(entry.path)
        if contents.pictures or contents.arrays:
            stems, reason = set(map(_stem, contents.clips)), "has the name of a clip beside it"
            self._leave_out_covers([p for p in contents.pictures if _stem(p) in stems], reason)
            self.leave_out([file for file in contents.arrays if _stem(file) in stems], reason)
            for files in (contents.pictures, contents.arrays):
                files[:] = [file for file in files if _stem(file) not in stems]
        return contents


def _is_masks(folder: Path, siblings: list[Path], clips: list[str], pictures: list[str]) -> bool:
    """Whether a folder annotates the frames beside it. Elsewhere, "masks" may be a class."""
    plain, named = folder.name.lower() in ("mask", "masks"), _MASKS.fullmatch(folder.name)
    if len(pictures) > 1:
        own = [_stem(name) for name in _names(folder, PICTURES)]
        frames = [_stem(picture) for picture in pictures]
        paired = len(own) == len(frames) and all(map(str.startswith, own, frames))
        matching = own and len(siblings) <= 3 and (paired or set(own) <= set(frames))
        return bool(named or matching) and not _names(folder, VIDEOS)
    if not named:
        return False
    if clips:
        return plain and not _names(folder, VIDEOS)
    frame_folders = [sub for sub in siblings if _FRAMES.fullmatch(sub.name)]
    if plain and any(sub.name.lower() == "images" for sub in frame_folders):
        return True
    # This is for the layout set/{rgb,depth}. With a third folder, each could be a set of its own.
    others = [sub for sub in siblings if not _MASKS.fullmatch(sub.name)]
    alone = len(others) == 1 and others == frame_folders
    return alone and 0 < len(_names(folder, PICTURES)) == len(_names(others[0], PICTURES))


def _are_annotations(found: list[Source], pictures: list[str]) -> bool:
    """Whether everything `found` among some pictures is an array about them, such as of boxes."""
    if not found or len(pictures) == 1 or not all(is_array_file(s.files[0]) for s in found):
        return not found
    stems = tuple(map(_stem, pictures))
    return sum(not source.path.name.startswith(stems) for source in found) <= len(pictures)


def _names(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    names = [file.name for file in folder.glob("[!.]*")]
    return sorted((name for name in names if has_suffix(name, suffixes)), key=_natural)


def _stem(file: str) -> str:
    return file.rpartition(os.sep)[2].rpartition(".")[0]


def _natural(name: str) -> tuple[list[Any], str]:
    """A key that puts frame2 before frame10."""
    parts = _NUMBER.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, name
