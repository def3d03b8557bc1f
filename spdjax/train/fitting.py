"""`spdjax.fit`: read and check the sets, and then train on them as a recipe says."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any
from warnings import warn

import jax
import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from spdjax import data, forks, linalg
from spdjax.arguments import are_paths
from spdjax.data.training import MissingLabels, find_training, read_training
from spdjax.kernel_machine import KernelRecipe
from spdjax.kernel_machine.patch_network import PatchNetwork
from spdjax.progress import spinner
from spdjax.recipes import Recipe, TrainingData
from spdjax.recipes.familiarity import Familiarity
from spdjax.storage import PathLike
from spdjax.train import loop
from spdjax.train.checkpoint import CheckpointFile
from spdjax.train.feed import Feed
from spdjax.train.hasher import SetHasher, SetsOrPaths, frame_range
from spdjax.train.paper import PaperRecipe

RECIPES: dict[str, Recipe] = {
    "kernel": KernelRecipe(),
    "default": KernelRecipe(),
    "paper": PaperRecipe(),
    "spdnet": PaperRecipe(hashing=False),
}
_MOST_FEATURES = 16_384  # a matrix of this width takes 2 GB


@linalg.lapack.single_threaded()
def fit(
    sets: SetsOrPaths,
    labels: Any = None,
    *,
    features: PathLike | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | str | None = None,
    bits: int | None = None,
    recipe: str | Recipe = "kernel",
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
            subject. The kernel machine chooses its settings by leaving one source out at a time.
            By default, `sets.groups`, or else the near-duplicates that it finds. With a path, it
            may be a regular expression that finds the source in each set's name.
        bits: The length of a code. By default, the recipe's, which is 64.
        recipe: "kernel" or "default" for the kernel machine, "paper" for the published SPDHNet,
            "spdnet" for SPDNet, which makes no codes, or any `spdjax.recipes.Recipe`.
        dims: The width of the input, then that after each BiMap. By default they follow the data.
        epochs: Passes over the data. By default, the recipe's choice.
        seed: Decides the starting weights and the order of the batches.
        progress: Show a progress bar.
        checkpoint: A file that keeps the run's state. If it exists, the run resumes from it.
        mesh: Devices that divide each batch among them. If they span several processes, each
            process passes its own shard of the sets, and gets the same hasher.
        **settings: Other fields of the recipe, such as `learning_rate`.
    """
    forks.require_jax()
    chosen = configured(recipe, seed, bits=bits, dims=dims, epochs=epochs, **settings)
    if features is not None and not are_paths(sets):
        raise ValueError("`features` says how to read files: pass a path, or leave it out")

    given = labels, sample_weight, groups, checkpoint, mesh
    needs_labels = chosen != KernelRecipe(bits=chosen.bits) or any(x is not None for x in given)
    if are_paths(sets):
        pattern, groups = (groups, None) if isinstance(groups, str) else (None, groups)
        try:
            found, is_train = find_training(sets, pattern, labels is None)  # type: ignore[arg-type]
        except MissingLabels:
            if needs_labels:
                raise
        else:
            sets = read_training(found, is_train, data.Preprocessing(), features, progress, warn)
            sample_weight, groups = (_of_training(x, is_train) for x in (sample_weight, groups))
    if not needs_labels and getattr(sets, "labels", None) is None:
        from spdjax.archive.hasher import SketchHasher

        return SketchHasher.fit(
            sets, features=features, bits=chosen.bits, seed=seed, progress=progress
        )

    sets = sets if isinstance(sets, data.PatchSets) else data.as_sets(sets)  # type: ignore[arg-type]
    _check_width(sets.features, chosen)
    training = TrainingData.of(sets, labels, mesh, sample_weight, groups)
    _refuse_blank_clips(training.sets)
    return _train(chosen, training, seed, checkpoint, progress)


def configured(recipe: str | Recipe = "kernel", seed: int = 0, **settings: Any) -> Recipe:
    """The recipe with the settings that are not None. Bad settings or a bad seed are refused."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    base = RECIPES.get(recipe) if isinstance(recipe, str) else recipe
    if not isinstance(base, Recipe):
        raise ValueError(
            f"recipe must be one of {', '.join(RECIPES)}, or an instance of Recipe, not {recipe!r}"
        )
    known = [field.name for field in dataclasses.fields(base)]
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given.keys() - known:
        raise TypeError(f"the {base.name} recipe has no setting {key!r}: it has {', '.join(known)}")
    return dataclasses.replace(base, **given)


def _train(
    recipe: Recipe, training: TrainingData, seed: int, checkpoint: PathLike | None, progress: bool
) -> SetHasher:
    settings = {"recipe": recipe.name, "seed": int(seed), **dataclasses.asdict(recipe)}
    file = CheckpointFile(checkpoint, training, settings)
    with spinner("Preparing", progress):
        start = recipe.start(training, seed) if file.saved is None else file.saved.start
        plan = recipe.plan(training, seed, start)

    feed = Feed(plan.inputs, training, recipe.batch_size, seed)
    state = file.resume(loop.initial_state(plan))
    state = loop.train(plan, state, feed, partial(file.write, start), progress)

    network, sets = jax.device_get(plan.network(state.model)), training.sets
    history = dict(zip(("loss", "accuracy"), state.history.T, strict=True))
    settings |= plan.chosen | {"frame_range": frame_range(sets)}
    if isinstance(sets, data.PatchSets) and not isinstance(network, PatchNetwork):
        settings["view"] = _only_view(training)
    familiarity = plan.familiarity or Familiarity.of_sample(training, network.keep_mean, seed)
    return SetHasher(network, training.classes, history, settings, sets.preprocessing, familiarity)


def _only_view(training: TrainingData) -> str | None:
    """The kind of matrix that `PatchSets.matrices` gives for all the training sets, if any."""
    change = np.concatenate(training.gather(training.sets.timed & training.sets.moving))
    return "change" if change.all() else None if change.any() else "appearance"


def _of_training(column: Any, is_train: np.ndarray) -> Any:
    """If a column has a value for every set at a path, keep those of the training sets."""
    return np.asarray(column)[is_train] if np.shape(column) == is_train.shape else column


def _check_width(features: int, recipe: Recipe) -> None:
    if features > _MOST_FEATURES:
        raise ValueError(
            f"training takes at most {_MOST_FEATURES:,} features, but these sets have "
            f"{features:,}: use smaller frames"
        )
    if recipe.dims is not None and recipe.dims[0] != features:
        raise ValueError(f"dims must start at the sets' {features} features, not {recipe.dims}")


def _refuse_blank_clips(sets: data.Sets | data.PatchSets) -> None:
    if isinstance(sets, data.PatchSets) and not sets.lengths.all():
        name = sets.describe(int(sets.lengths.argmin()))
        raise ValueError(f"every frame of {name} is blank: leave it out of training")
