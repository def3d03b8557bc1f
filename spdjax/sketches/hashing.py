"""A fixed random map that shortens long vectors, and nearly keeps the angles between them."""

import functools

import numpy as np
from jaxtyping import Float

_LEAST_TERMS = 6


def sketch(x: Float[np.ndarray, "... n"], width: int) -> Float[np.ndarray, "... width"]:
    """A count sketch: each output is the sum of some of the inputs, with random signs."""
    places, signs = _terms(x.shape[-1], width)
    return sum(x.take(some, -1) * sign for some, sign in zip(places, signs, strict=True))  # type: ignore[return-value]


def unit(x: Float[np.ndarray, "... n"]) -> Float[np.ndarray, "... n"]:
    """The vectors at length 1. A zero vector stays zero."""
    x = x / np.maximum(np.abs(x).max(-1, keepdims=True), 1e-37)  # the squares cannot overflow now
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1)


@functools.lru_cache(8)
def _terms(count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    # Saved archives depend on these numbers, and NumPy keeps only this generator's stream fixed.
    random, terms = np.random.RandomState(0), max(-(-count // width), _LEAST_TERMS)
    rounds = -(-terms * width // count)
    places = np.argsort(random.random_sample((rounds, count)), kind="stable").ravel()
    signs = np.float32(2 * random.randint(2, size=(terms, width), dtype=np.int32) - 1)
    return places[: terms * width].reshape(terms, width), signs  # type: ignore[return-value]
