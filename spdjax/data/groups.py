"""Groups of sets that come from one source, and holdouts that keep each group whole."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Shaped

from spdjax.data.sources import Paths


def named_groups(names: Sequence[str], pattern: str, paths: Paths) -> Shaped[np.ndarray, " n"]:
    """The text that `pattern` matches in each name, or that its brackets capture if it has any.

    Only the part of a name below the folder that holds all `paths` is searched.
    """
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"the groups' pattern {pattern} is not valid: {error}") from None
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    root = Path(os.path.commonpath([Path(path).expanduser().absolute() for path in given]))
    folder = root if root.is_dir() else root.parent
    groups = []
    for name in names:
        below = os.path.relpath(name, folder).replace(os.sep, "/")
        if not (match := expression.search(below)) or not match[0]:
            raise ValueError(f"the groups' pattern {pattern} finds nothing in {below}")
        groups.append("/".join(filter(None, match.groups())) or match[0])
    return np.array(groups)


def held_out(labels: np.ndarray, groups: np.ndarray, fraction: float) -> Bool[np.ndarray, " n"]:
    """Choose whole groups that make up about `fraction` of each class, and never a whole class."""
    labels, groups = (np.unique(column, return_inverse=True)[1] for column in (labels, groups))
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    sizes = np.bincount(labels)
    wanted, taken = np.maximum(np.round(fraction * sizes), 1), np.zeros_like(sizes)
    held = np.zeros(len(labels), bool)

    def take(rows: np.ndarray, counts: np.ndarray) -> None:
        if (taken + counts < sizes).all():
            held[rows], taken[:] = True, taken + counts

    for group in np.random.default_rng(0).permutation(len(members)):
        counts = np.bincount(labels[members[group]], minlength=len(sizes))
        if np.abs(taken + counts - wanted).sum() < np.abs(taken - wanted).sum():
            take(members[group], counts)
    for rows in sorted(members, key=len):  # for the classes whose groups were all too large
        if not taken[labels[rows]].all():
            take(rows, np.bincount(labels[rows], minlength=len(sizes)))
    return held
