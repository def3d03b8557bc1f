"""SPD manifold learning (Harandi, Salzmann and Hartley 2014)."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int
from numpy.typing import ArrayLike

from spdjax import data, geometry, linalg
from spdjax.baselines import low_rank, neighbours
from spdjax.baselines.base import Baseline, Embeddings, labelled
from spdjax.linalg import stiefel
from spdjax.progress import track

Weight = Float[Array, "d width"]

_SAME_CLASS, _OTHER_CLASS = 3, 1
_HALVINGS = 20
_WIDEST = 50
_MOST_VALIDATED = 256


class SPDML(Baseline, tag="spdjax/SPDML"):
    """The nearest neighbour among the smaller matrices WᵀXW, for a learned orthonormal W."""

    weight: Float[Any, "d width"]
    metric: str = struct.field(pytree_node=False)

    @property
    def width(self) -> int:
        return self.weight.shape[1]

    @classmethod
    @linalg.lapack.single_threaded()
    def fit(
        cls,
        sets: data.SetsLike,
        labels: ArrayLike | None = None,
        *,
        metric: Literal["airm", "stein"] = "airm",
        width: int | None = None,
        steps: int = 20,
        progress: bool = False,
    ) -> "SPDML":
        """Learn a W that pulls each set toward the 3 nearest sets of its own class.

        It also pushes each set away from the nearest set of another class. By default two widths
        are fitted, and the training sets choose between them.
        """
        if metric not in ("airm", "stein"):
            raise ValueError(f"metric must be 'airm' or 'stein', not {metric!r}")
        sets, labels, numbers = labelled(sets, labels)
        if width is not None and not 1 <= width <= sets.features:
            raise ValueError(f"width must be from 1 to the {sets.features} features, not {width}")
        x = low_rank.decompose(data.checked(sets))
        partners, signs = _graph(x, numbers, metric, progress)
        problem = {"x": x.factored(), "partners": partners, "signs": signs, "metric": metric}
        cost, slope = partial(_cost, **problem), partial(_slope, **problem)
        models = []
        for k in _default_widths(x) if width is None else [width]:
            start = jnp.eye(sets.features, k, dtype=x.shift.dtype)
            w = np.asarray(_descend(cost, slope, start, steps, progress))
            gallery = np.asarray(_project(x.factored(), w))
            models.append(cls(gallery, labels, sets.features, w, metric))
        return models[0] if len(models) == 1 else _chosen(*models)

    def _embed(self, sets: data.Sets) -> Embeddings:
        return data.map_pooled(partial(_project, w=self.weight), sets)

    @linalg.lapack.single_threaded()
    def _compare(self, queries: Embeddings) -> Float[np.ndarray, "n train"]:
        return np.asarray(geometry.pairwise(queries, self.gallery, self.metric, squared=True))


def _default_widths(x: low_rank.LowRank) -> list[int]:
    """The widths to try: half the rank of a typical set, and half the number of features."""
    sizes = np.median(np.count_nonzero(x.excess, 1)), x.vectors.shape[-1]
    return sorted({int(np.clip(np.ceil(size / 2), 1, _WIDEST)) for size in sizes})


def _chosen(narrow: SPDML, wide: SPDML) -> SPDML:
    """The narrow model, unless the wide one gives clearly more training sets a right neighbour."""
    rows = np.random.default_rng(0).permutation(len(narrow.labels))[:_MOST_VALIDATED]

    def hits(model: SPDML) -> np.ndarray:
        table = np.array(model._compare(model.gallery[rows]))
        table[np.arange(len(rows)), rows] = np.inf
        return model.labels[table.argmin(1)] == model.labels[rows]

    gain = hits(wide).astype(int) - hits(narrow)
    return wide if gain.mean() > 2 * gain.std() / len(rows) ** 0.5 else narrow


@jax.jit
def _project(x: linalg.Symmetric, w: Weight) -> Float[Array, "n width width"]:
    return jax.vmap(linalg.rectify)(linalg.congruence(x, w), low_rank.least_eigenvalue(x))


def _graph(
    x: low_rank.LowRank, numbers: Int[np.ndarray, " n"], metric: str, progress: bool
) -> tuple[Int[np.ndarray, "n k"], Float[np.ndarray, "n k"]]:
    """Each set's partners, and their signs in the cost. A missing partner has sign 0."""
    same = numbers[:, None] == numbers
    bounds = neighbours.lower_bounds(x, metric)
    friends, rivals = neighbours.nearest(
        neighbours.measurer(x, metric),
        bounds,
        [(same & ~np.eye(len(same), dtype=bool), _SAME_CLASS), (~same, _OTHER_CLASS)],
        progress,
    )
    signs = np.hstack([friends >= 0, -np.ones_like(rivals)]).astype(x.shift.dtype)
    return np.hstack([friends, rivals]), signs


@partial(jax.jit, static_argnames="metric")
def _cost(w: Weight, x: linalg.Factored, partners: Array, signs: Array, metric: str) -> Array:
    small = linalg.dense(linalg.congruence(x, w))
    return jnp.sum(signs * geometry.distance(small[:, None], small[partners], metric, squared=True))


_slope = jax.jit(jax.grad(_cost), static_argnames="metric")


def _descend(
    cost: Callable[[Weight], Array],
    slope: Callable[[Weight], Weight],
    w: Weight,
    steps: int,
    progress: bool,
) -> Weight:
    """Riemannian conjugate gradients (Polak-Ribière), with a backtracking line search."""
    value, length = cost(w), 1.0
    direction, before = jnp.zeros_like(w), jnp.ones_like(w)
    for _ in track(range(steps), "SPDML", progress):
        gradient, direction, rate = _conjugate(w, slope(w), direction, before)
        for _ in range(_HALVINGS):
            trial = _move(w, direction, length)
            if (lower := cost(trial)) < value + 1e-4 * length * rate:
                break
            length /= 2
        else:
            break
        w, value, before, length = trial, lower, gradient, 2 * length
    return w


@jax.jit
def _conjugate(w: Weight, slope: Weight, direction: Weight, before: Weight) -> tuple[Array, ...]:
    """The gradient, the next direction, and the cost's slope along it."""
    gradient = stiefel.project(w, slope)
    beta = jnp.sum(gradient * (gradient - before)) / jnp.sum(before**2)
    direction = jnp.maximum(beta, 0) * stiefel.project(w, direction) - gradient
    direction = jnp.where(jnp.sum(gradient * direction) < 0, direction, -gradient)
    return gradient, direction, jnp.sum(gradient * direction) / jnp.linalg.norm(direction)


@jax.jit
def _move(w: Weight, direction: Weight, length: float) -> Weight:
    return stiefel.retract(w, length * direction / jnp.linalg.norm(direction))
