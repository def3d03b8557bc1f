"""How far the headline work is from this CPU's limits: `python -m benchmarks.limits`."""

from functools import partial

import jax
import numba
import numpy as np
from numba.extending import intrinsic

import spdjax
from benchmarks.sets import synthetic
from benchmarks.timing import measure
from spdjax import data, linalg


@intrinsic
def _popcount(_context, word):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    return word(word), lambda _c, builder, _s, arguments: builder.ctpop(*arguments)


@numba.njit(parallel=True)
def _count_bits(words: np.ndarray, rounds: int) -> np.ndarray:
    """XOR, count and add on words that stay in the first-level cache."""
    totals = np.zeros(rounds, np.uint64)
    for query in numba.prange(rounds):
        total = np.uint64(0)
        for place in range(len(words)):
            total += _popcount(words[place] ^ np.uint64(query))  # type: ignore[call-arg]
        totals[query] = total
    return totals


@numba.njit(parallel=True)
def _read(words: np.ndarray) -> int:
    return words.sum()


def main() -> None:
    rng = np.random.default_rng(0)
    square = rng.random((2048, 2048), np.float32)
    words = rng.integers(0, 2**63, 2**26, np.uint64)
    flops = 2 * 2048**3 / measure(partial(np.matmul, square, square))[0]
    counts = 2048 * 2**17 / measure(partial(_count_bits, words[:2048], 2**17))[0]
    bandwidth = words.nbytes / measure(partial(_read, words))[0]
    print(
        f"{flops / 1e9:.0f} GFLOP/s, {counts / 1e9:.1f}e9 popcounts/s, {bandwidth / 1e9:.0f} GB/s"
    )

    def show(work: str, seconds: float, floor: float) -> None:
        print(f"{work}, synthetic: {seconds * 1e3:.1f} ms, against a floor of {floor * 1e3:.1f} ms")

    clips = synthetic(300, 41, 400, 7)
    matrices = data.covariances(clips) + np.eye(400, dtype="f") / 10  # so `fit` cannot factor them
    eigh = measure(
        partial(jax.jit(linalg.factorisations.eigh), jax.device_put(matrices[:30, :50, :50]))
    )[0]
    fit = partial(spdjax.fit, matrices, clips.labels, recipe="paper", epochs=30)
    # X times the merged weight; then four d × k × k products for each weight's tangent and QR.
    products = 2 * 30 * 400**2 * 50 + 8 * (400 * 200**2 + 200 * 100**2 + 100 * 50**2)
    show("A training step from matrices", measure(fit)[0] / 300, products / flops + eigh)

    codes = words.view(np.uint8).reshape(-1, 8)
    search = partial(spdjax.Index.from_codes(codes[:1_000_000]).search, codes[-256:])
    show("256 queries on a million codes", measure(search)[0], 256e6 / counts)
    search = partial(spdjax.Index.from_codes(codes).search, codes[-1:])
    show("One query on 67 million codes", measure(search)[0], words.nbytes / bandwidth)


if __name__ == "__main__":
    main()
