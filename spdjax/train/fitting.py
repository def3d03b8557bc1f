"""`spdjax.fit`."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh
from numpy.typing import ArrayLike

from spdjax import data, forks, linalg
from spdjax.archive.hasher import SketchHasher, lacks_labels
from spdjax.progress import spinner
from spdjax.storage import PathLike
from spdjax.train import loop
from spdjax.train.checkpoint import Keeper
from spdjax.train.default import DefaultRecipe
from spdjax.train.feed import Feed
from spdjax.train.hasher import SetHasher, frame_range
from spdjax.train.paper import PaperRecipe
from spdjax.train.recipe import Recipe
from spdjax.train.share import Share

_MOST_FEATURES = 16_384  # a matrix of this width takes 2 GB

RECIPES: dict[str, Recipe] = {
    "default": DefaultRecipe(),
    "paper": PaperRecipe(),
    "spdnet": PaperRecipe(hashing=False),
}


@linalg.lapack.single_threaded()
def fit(
    sets: data.SetsLike,
    labels: Any = None,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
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
        sets: `ImageSets`, `Matrices`, or an array of SPD matrices (n, d, d).
        labels: A number or a string for each set. By default, `sets.labels`.
        sample_weight: How much each set counts. Only the ratios matter, and a set of weight 0 is
            left out altogether.
        groups: A number or a string for each set that names its source, such as a video or a
            subject. The default recipe chooses its settings by leaving one source out at a time.
            By default, `sets.groups`, or else the near-duplicates that it finds.
        bits: The length of a code.
        recipe: "default", "paper" for the published SPDHNet, or "spdnet", which makes no codes.
        dims: The width of the input, then that after each BiMap. By default they follow the data.
        epochs: Passes over the data. By default, the recipe's choice.
        seed: Decides the starting weights and the order of the batches.
        progress: Show a progress bar.
        checkpoint: A file that keeps the run's state. If it exists, the run resumes from it.
        mesh: Devices that share each batch. If they span several processes, each process passes
            its own part of the sets, and gets the same hasher.
        **settings: Other fields of `DefaultRecipe` or `PaperRecipe`, such as `learning_rate`.
    """
    forks.require_jax()
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    for_labels = labels, sample_weight, groups, dims, epochs, checkpoint, mesh
    plain = recipe == "default" and settings.keys() <= {"features"}
    if plain and all(each is None for each in for_labels) and lacks_labels(sets):
        return SketchHasher.fit(sets, bits=bits, seed=seed, progress=progress, **settings)
    sets = data.as_sets(sets)
    if sets.features > _MOST_FEATURES:
        raise ValueError(
            f"training takes at most {_MOST_FEATURES:,} features, but these sets have "
            f"{sets.features:,}: use smaller frames"
        )
    chosen = _configured(recipe, {"bits": bits, "dims": dims, "epochs": epochs, **settings})
    if chosen.dims is not None and chosen.dims[0] != sets.features:
        raise ValueError(
            f"dims must start at the sets' {sets.features} features, not {chosen.dims}"
        )
    share = Share.of(sets, labels, None if mesh is None else _line(mesh), sample_weight, groups)
    sets = share.sets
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
    return SetHasher(network, share.classes, history, record, sets.preprocessing)


def _configured(name: str, settings: dict[str, Any]) -> Recipe:
    if name not in RECIPES:
        raise ValueError(f"recipe must be one of {', '.join(RECIPES)}, not {name!r}")
    known = [field.name for field in dataclasses.fields(RECIPES[name])]
    given = {
        key: value.item() if isinstance(value, np.generic) else value
        for key, value in settings.items()
        if value is not None
    }
    for key in given.keys() - known:
        raise TypeError(f"the {name} recipe has no setting {key!r}: it has {', '.join(known)}")
    return dataclasses.replace(RECIPES[name], **given)


def _line(mesh: Mesh) -> Mesh:
    """The devices on one axis, by process."""
    ordered = sorted(mesh.devices.flat, key=lambda device: device.process_index)
    return Mesh(np.array(ordered), ("batch",), axis_types=(AxisType.Auto,))
