"""Each stage compiled by XLA, beside the same code run one operation at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.sets import synthetic
from benchmarks.timing import Options, Row, compare
from spdjax import codes, data, linalg, nn, search
from spdjax.distances import Hamming
from spdjax.recipes.training_data import TrainingData
from spdjax.train import PaperRecipe, loop
from spdjax.train.feed import Feed


def rows(options: Options) -> Iterator[Row]:
    clips = synthetic(30, 41, 400, 7)
    frames = clips.frames.reshape(30, 41, 400)
    x = data.covariances(clips)
    yield _row("CovariancePool, 30 × 41 × 400", linalg.covariance, frames)
    for layer, width in [(nn.BiMap(200), 400), (nn.ReEig(), 100), (nn.LogEig(), 50)]:
        part = x[:, :width, :width]
        variables = layer.init(jax.random.key(0), part[0])
        yield _row(f"{type(layer).__name__}, 30 × {width}×{width}", layer.apply, variables, part)

    training = TrainingData.of(clips, None, None)
    plan = PaperRecipe().plan(training, 0, None)
    state = loop.initial_state(plan)
    inputs, batches = next(Feed(plan.inputs, training, 30, 0).epoch(0))
    yield _row("Training step, batch 30", loop.steps, plan.objective, *state[:2], inputs, batches)
    yield _row(
        "Hashing 30 sets", lambda net, x: codes.from_signs(net(x).features), plan.model, inputs
    )
    count = 2**14 if options.quick else 2**17
    database = np.random.default_rng(0).integers(0, 256, (count, 8), np.uint8)
    yield _row(
        f"Ranking, 64 queries, {count:,} codes, k = 10",
        lambda queries, database: search.top_k(Hamming(queries), database, 10),
        database[:64],
        database,
    )


def _row(work: str, fn: Callable[..., Any], *arguments: Any) -> Row:
    arguments = jax.device_put(arguments)
    peers = {"eager JAX": partial(jax.disable_jit()(fn), *arguments)}
    return compare(f"{work}: synthetic", partial(jax.jit(fn), *arguments), peers, _agree)


def _agree(ours: Any, theirs: Any) -> None:
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-3)
