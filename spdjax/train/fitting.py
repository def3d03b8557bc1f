"""`spdjax.fit`."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any
from warnings import warn

import jax
import numpy as np
from jax.sharding import AxisType, Mesh
from numpy.typing import ArrayLike

from spdjax import data, forks, linalg
from spdjax.archive.hasher import SketchHasher, lacks_labels
from spdjax.arguments import are_paths
from spdjax.data.training import find_training, read_training
from spdjax.kernel_machine.recipe import KernelRecipe
from spdjax.progress import spinner
from spdjax.recipes import duplicates
from spdjax.recipes.familiarity import Familiarity, Look
from spdjax.recipes.recipe import Recipe
from spdjax.recipes.training_data import Share
from spdjax.storage import PathLike
from spdjax.train import loop
from spdjax.train.checkpoint import Keeper
from spdjax.train.feed import Feed
from spdjax.train.hasher import Inputs, Network, SetHasher, frame_range
from spdjax.train.paper import PaperRecipe

_MOST_FEATURES = 16_384  # a matrix of this width takes 2 GB
_FAMILIAR_SETS = 512  # from which a model learns what is familiar, unless its recipe has done so

RECIPES: dict[str, Recipe] = {
    "kernel": KernelRecipe(),
    "default": KernelRecipe(),
    "paper": PaperRecipe(),
    "spdnet": PaperRecipe(hashing=False),
}


@linalg.lapack.single_threaded()
def fit(
    sets: Inputs,
    labels: Any = None,
    *,
    features: PathLike | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | str | None = None,
    bits: int = 64,
    recipe: str = "default",
    dims: Sequence[int] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    progress: bool = False,
    checkpoint: PathLike | None = None,
    mesh: Mesh | None = None,
    **settings: Any,
) -> Any:
    """Train a `SetHasher` on labelled sets.

    Sets with no labels give a `SketchHasher`, which is the encoder of an `Archive`. It takes only
    `features`, `bits`, `seed` and `progress`.

    Args:
        sets: A path or a list of paths, whose test sets are left out; what `data.load` returns; or
            an array of SPD matrices (n, d, d).
        labels: A number or a string for each set. By default, those of the sets.
        features: How the files at a path are read: through "dinov2-small" or a folder of weights,
            or as "pixels". The default is DINOv2-small for pictures and videos.
        sample_weight: How much each set counts. Only the ratios matter, and a set of weight 0 is
            left out altogether.
        groups: A number or a string for each set that names its source, such as a video or a
            subject. The default recipe chooses its settings by leaving one source out at a time.
            By default, `sets.groups`, or else the near-duplicates that it finds. With a path, it
            may be a regular expression that finds the source in each set's name.
        bits: The length of a code.
        recipe: "default", "paper" for the published SPDHNet, or "spdnet", which makes no codes.
        dims: The width of the input, then that after each BiMap. By default they follow the data.
        epochs: Passes over the data. By default, the recipe's choice.
        seed: Decides the starting weights and the order of the batches.
        progress: Show a progress bar.
        checkpoint: A file that keeps the run's state. If it exists, the run resumes from it.
        mesh: Devices that share each batch. If they span several processes, each process passes
            its own part of the sets, and gets the same hasher.
        **settings: Other fields of `KernelRecipe` or `PaperRecipe`, such as `learning_rate`.
    """
    forks.require_jax()
    chosen = configured(recipe, seed, bits=bits, dims=dims, epochs=epochs, **settings)
    for_labels = labels, sample_weight, groups, dims, epochs, checkpoint, mesh
    plain = (
        recipe in ("kernel", "default")
        and not settings
        and all(each is None for each in for_labels)
    )
    if features is not None and not are_paths(sets):
        raise ValueError("`features` says how to read files: pass a path, or leave it out")
    if plain and lacks_labels(sets):
        return SketchHasher.fit(sets, features=features, bits=bits, seed=seed, progress=progress)
    if are_paths(sets):
        pattern, groups = (groups, None) if isinstance(groups, str) else (None, groups)
        found, is_train = find_training(sets, pattern, labels is None)  # type: ignore[arg-type]
        sets = read_training(found, is_train, data.Preprocessing(), features, progress, warn)
        sample_weight, groups = (_of_training(each, is_train) for each in (sample_weight, groups))
    sets = sets if isinstance(sets, data.PatchSets) else data.as_sets(sets)  # type: ignore[arg-type]
    if sets.features > _MOST_FEATURES:
        raise ValueError(
            f"training takes at most {_MOST_FEATURES:,} features, but these sets have "
            f"{sets.features:,}: use smaller frames"
        )
    if chosen.dims is not None and chosen.dims[0] != sets.features:
        raise ValueError(
            f"dims must start at the sets' {sets.features} features, not {chosen.dims}"
        )
    share = Share.of(sets, labels, None if mesh is None else _line(mesh), sample_weight, groups)
    sets = share.sets
    for row in np.flatnonzero(sets.lengths == 0)[:1] if isinstance(sets, data.PatchSets) else ():
        raise ValueError(f"every frame of {sets.describe(row)} is blank: leave it out of training")
    record = {"recipe": recipe, "seed": int(seed), **dataclasses.asdict(chosen)}
    keeper = Keeper(checkpoint, share, record)
    with spinner("Preparing", progress):
        plan = chosen.plan(share, seed, keeper.start)
    feed = Feed(plan.source, share, chosen.batch_size, seed)
    state = keeper.resume(loop.initial_state(plan))
    state = loop.train(plan, state, feed, partial(keeper.keep, plan.start), progress)
    history = dict(zip(("loss", "accuracy"), state.history.T, strict=True))
    network = jax.device_get(plan.finish(state.model))
    record |= plan.chosen | {"frame_range": frame_range(sets)}
    familiarity = getattr(plan.start, "familiarity", None) or _familiarity(share, network, seed)
    return SetHasher(network, share.classes, history, record, sets.preprocessing, familiarity)


def _of_training(column: Any, is_train: np.ndarray) -> Any:
    """A column for all the sets at a path, or for its training sets alone, as the latter."""
    return np.asarray(column)[is_train] if np.shape(column) == is_train.shape else column


def _familiarity(share: Share, network: Network, seed: int) -> Familiarity:
    rows = share.sample(_FAMILIAR_SETS, seed)
    look: Look = "frames" if network.keep_mean else "deviations"
    look = "tokens" if isinstance(share.sets, data.PatchSets) else look
    return Familiarity.fit(share, rows, duplicates.folds(share, rows), look)


def configured(recipe: str = "default", seed: int = 0, **settings: Any) -> Recipe:
    """A recipe with some of its settings changed, once they and the seed are known to be valid."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    if recipe not in RECIPES:
        raise ValueError(f"recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
    known = [field.name for field in dataclasses.fields(RECIPES[recipe])]
    given = {
        key: value.item() if isinstance(value, np.generic) else value
        for key, value in settings.items()
        if value is not None
    }
    for key in given.keys() - known:
        raise TypeError(f"the {recipe} recipe has no setting {key!r}: it has {', '.join(known)}")
    return dataclasses.replace(RECIPES[recipe], **given)


def _line(mesh: Mesh) -> Mesh:
    """The devices on one axis, by process."""
    ordered = sorted(mesh.devices.flat, key=lambda device: device.process_index)
    return Mesh(np.array(ordered), ("batch",), axis_types=(AxisType.Auto,))
