"""What every `fit` has in common: the training sample, the checks and the diagnostics."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray, Real

from spdjax import codes, forks
from spdjax.arguments import require_positive
from spdjax.devices import aligned
from spdjax.encoders.base import (
    THREADS,
    Centred,
    VectorEncoder,
    Vectors,
    as_vectors,
    batch_rows,
    centre,
    require_finite,
)
from spdjax.linalg import lapack
from spdjax.threads import parallel_map, slices

MAX_ROWS = 2**16
MAX_VALUES = 2**28  # 1 GiB of float32
CACHED = 2**17  # values that are handled at a time, so that they stay in a core's cache
PROBES = 64  # rows that are sampled to estimate the scale of each column

P = ParamSpec("P")
E = TypeVar("E", bound=VectorEncoder)


class Diagnostics(NamedTuple):
    """How a fit went."""

    loss: Float[np.ndarray, " rounds"]  # after each round; empty for a method without rounds
    converged: bool
    balance: Float[np.ndarray, " bits"]  # the fraction of the training rows that set each bit


class Rounds(NamedTuple):
    """What a method reports of its rounds.

    If `converged` is None, the fit counts as converged when its last round gained under 0.1%.
    """

    loss: Any = ()
    converged: Any = None


class Fit(Generic[P, E]):
    """A decorator: `fit(...)` returns the encoder, and `fit.with_diagnostics(...)` a pair.

    Every parameter that is annotated as an `int` is a count, and is checked to be at least 1.
    """

    def __init__(self, method: Callable[P, tuple[E, Rounds]]) -> None:
        functools.update_wrapper(self, method)
        self._method = method
        signature = inspect.signature(method)
        self.__signature__ = signature.replace(return_annotation=signature.empty)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> E:
        return self._run(*args, **kwargs)[0]

    def with_diagnostics(self, *args: P.args, **kwargs: P.kwargs) -> tuple[E, Diagnostics]:
        """The same encoder, and how its fit went."""
        encoder, rounds = self._run(*args, **kwargs)
        x = as_vectors(self.__signature__.bind(*args, **kwargs).arguments["x"])
        spread_out = x[:: -(-len(x) // MAX_ROWS)]
        balance = codes.unpack(np.asarray(encoder.encode(spread_out)), encoder.bits).mean(0)
        loss = np.asarray(rounds.loss, float)
        settled = not loss.size or (loss.size > 1 and loss[-2] - loss[-1] <= 1e-3 * abs(loss[-2]))
        converged = settled if rounds.converged is None else rounds.converged
        return encoder, Diagnostics(loss, bool(converged), balance)

    def _run(self, *args: P.args, **kwargs: P.kwargs) -> tuple[E, Rounds]:
        forks.require_jax()
        for name, value in self.__signature__.bind(*args, **kwargs).arguments.items():
            parameter = self.__signature__.parameters[name]
            if parameter.annotation in (int, int | None) and value is not parameter.default:
                require_positive(**{name: value})
        with lapack.single_threaded():
            return jax.block_until_ready(self._method(*args, **kwargs))


class Sample(NamedTuple):
    mean: Float[np.ndarray, " columns"]  # of all rows
    x: Centred  # some rows in random order, with the mean subtracted


def sample(
    key: PRNGKeyArray, x: Vectors, least: int = 2, most: int = MAX_ROWS, keep_digits: bool = False
) -> Sample:
    """Check every row of `x`, and draw up to `most` of them. Fewer than `least` are an error.

    A method that works around any centre sets `keep_digits`: see `_harmless_centre`.
    """
    mean, vectors = checked_mean(x, least), np.asarray(x)
    require_variation(vectors)
    count, columns = vectors.shape
    size = min(count, most, max(least, MAX_VALUES // columns))
    generator = np.random.default_rng(np.asarray(jax.random.bits(key, (4,), np.uint32)))
    rows = generator.choice(count, size, replace=False)
    if keep_digits:
        mean = _harmless_centre(mean, vectors[rows[:PROBES]])
    centred = aligned((size, columns))
    first = centre(vectors[rows[:1]], mean, aligned((1, columns)))

    def fill(some: slice) -> float:
        gaps = centre(vectors[rows[some]], mean, centred[some]) - first
        return max(gaps.max(), -gaps.min())

    spread = max(parallel_map(fill, slices(size, max(CACHED // columns, 1)), THREADS))
    if not 1e-12 <= spread <= 1e12:
        raise ValueError(
            f"the training rows differ by up to {spread:.3g}, but must differ by 1e-12 to 1e12: "
            "pass distinct rows, or rescale them"
        )
    return Sample(mean, jax.device_put(centred))


def require_variation(x: Real[np.ndarray, "rows columns"]) -> None:
    """Refuse rows that are all the same, or that differ only in how they were rounded."""
    first = x[0].astype(float)
    rounding = 4 * np.finfo(x.dtype).eps * abs(first) if x.dtype in (np.float32, float) else 0
    for some in slices(len(x), max(CACHED // x.shape[1], 1)):
        if (abs(x[some] - first) > rounding).any():
            return
    raise ValueError(
        f"there is nothing to learn from {len(x):,} training items that differ by up to "
        f"{np.ptp(x[:PROBES].astype(float), 0).max():.3g}, which is at most rounding: pass items "
        "that differ"
    )


def _harmless_centre(
    mean: Float[np.ndarray, " columns"], probes: Real[np.ndarray, "rows columns"]
) -> Float[np.ndarray, " columns"]:
    """The mean, except in columns where subtracting it would round away the gaps between rows.

    That happens when some rows lie very far from the rest. The value nearest to zero then serves,
    since the rows near zero have the most digits to lose.
    """
    ordered = np.sort(probes.astype(float), 0)
    gaps = np.diff(ordered, axis=0)
    lost = (gaps > 0) & (gaps < 2**-16 * abs(ordered[1:] - mean))
    smallest = np.take_along_axis(ordered, abs(ordered).argmin(0)[None], 0)[0]
    harmful = 4 * lost.sum(0) > np.count_nonzero(gaps, 0)
    return np.where(harmful, smallest, mean).astype(mean.dtype)


def require_columns(x: Vectors, bits: int, needed: int) -> None:
    """Refuse a code that is too long for the vectors."""
    columns = as_vectors(x).shape[1]
    if columns < needed:
        raise ValueError(
            f"{bits} bits need at least {needed} columns with this method, but the vectors have "
            f"{columns}: ask for fewer bits, or use LSH, RMMH or SphericalHashing"
        )


def checked_mean(vectors: Vectors, least: int) -> Float[np.ndarray, " columns"]:
    """The mean row. It is an error if a row is not finite, or if there are fewer than `least`."""
    try:
        x = np.asarray(as_vectors(vectors))
    except jax.errors.TracerArrayConversionError as error:
        raise TypeError("fit checks its data and compiles itself: call it outside jit") from error
    if len(x) < least:
        raise ValueError(f"this fit needs at least {least} training rows, but has {len(x)}")

    def total(some: slice) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = x[some].sum(0, np.float64)
            if not np.isfinite(sums.astype(np.float32)).all():
                require_finite(np.isfinite(x[some].astype(np.float32)).all(1), some.start)
        return sums

    size = max(batch_rows(x.shape[1]), len(x) // 256)
    mean: Any = sum(parallel_map(total, slices(len(x), size), THREADS)) / len(x)
    rounded = mean.astype(np.float32)
    # With a float32 mean, the same values get the same codes in any dtype. A column keeps the
    # float64 mean only if its values lie closer to it than that rounding.
    return np.where(abs(rounded - mean) <= abs(x[:PROBES] - mean).min(0), rounded, mean)
