"""What an archive reads its files with: a trained model, or a `Sketcher` where there is none."""

from typing import Any

import jax
import numpy as np
from flax import struct

from spdjax import data
from spdjax.archive.listing import Listed, Skipped, nothing_to_index
from spdjax.archive.scanning import short_codes
from spdjax.data.conforming import load_as
from spdjax.data.loading import PIXELS
from spdjax.data.training import default_features
from spdjax.features import Extractor
from spdjax.storage import PathLike, Record


class Sketcher(Record, tag="spdjax/Sketcher"):
    """How files are read when there is no trained model."""

    preprocessing: Extractor | data.Preprocessing
    width: int | None = struct.field(pytree_node=False)  # a frame's features, if no network is used


def untrained(found: list[Listed], skipped: list[Skipped], features: PathLike | None) -> Sketcher:
    """The way to read these sets. By default it is a pretrained network, unless all are arrays."""
    if not found:
        raise nothing_to_index(skipped)
    features = features or default_features(listed.source for listed in found)
    if features != PIXELS:
        return Sketcher(Extractor.of(features), None)
    errors = []
    for listed in found:
        try:
            sets = load_as(None, None, [listed.one_set_unless_alone], True)
            return Sketcher(sets.preprocessing, sets.features)
        except (OSError, ValueError) as error:
            errors.append(error)
    raise errors[0]


def is_trained(model: Any) -> bool:
    return hasattr(model, "classes")


def codes_without_training(model: Sketcher, long_codes: np.ndarray) -> np.ndarray:
    """Codes of no width, or those of a `SketchHasher`, as a plain index of one has."""
    return short_codes(getattr(model, "scanner", None), long_codes)


def is_usable(model: Any) -> bool:
    """Whether an archive can be read with this saved object."""
    return is_trained(model) or isinstance(model, Sketcher)


def width(model: Any) -> int | None:
    return model.network.width if is_trained(model) else model.width


def with_features(model: Any, features: PathLike | None) -> Any:
    """The model, with its network's weights taken from `features` if that is given."""
    if not is_usable(model):
        raise TypeError(f"an archive takes a model from spdjax.fit, not a {type(model).__name__}")
    if is_trained(model) and not model.bits:
        raise ValueError("an SPDNet makes no codes: train with another recipe")
    has_network = isinstance(model.preprocessing, Extractor)
    if features is not None and has_network == (features == PIXELS):
        raise ValueError(
            f"the model reads {model.preprocessing.name if has_network else 'pixels or arrays'}, "
            f"not {features}: leave out --features, or make a new index"
        )
    if features is None or not has_network:
        return model
    return model.replace(preprocessing=model.preprocessing.moved(features))


def equal(first: Any, second: Any) -> bool:
    """Whether two models give the same codes, wherever their networks' weights are kept."""
    if type(first) is not type(second) or width(first) != width(second):
        return False
    way, their_way = first.preprocessing, second.preprocessing
    same_way = way.is_like(their_way) if isinstance(way, Extractor) else way == their_way
    ours, theirs = jax.tree.leaves(first), jax.tree.leaves(second)
    return same_way and len(ours) == len(theirs) and all(map(_same, ours, theirs))


def _same(ours: Any, theirs: Any) -> bool:
    return np.array_equal(ours, theirs, equal_nan=np.asarray(ours).dtype.kind == "f")
