"""TSMNet (Kobler et al. 2022), which classifies raw EEG and normalises each session apart.

`python examples/tsmnet.py` trains it on three synthetic sessions, and tests it on a fourth.
"""

from typing import Any

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from spdjax import losses, nn, optim

_BLOCK = 32  # samples that one row of a matrix product filters


class TSMNet(flax.linen.Module):
    classes: int
    sessions: int
    temporal_filters: int = 4
    taps: int = 25
    spatial_filters: int = 40
    width: int = 20
    momentum: float = 0.9

    @flax.linen.compact
    def __call__(
        self, eeg: Float[Array, "n channels time"], session: Int[Array, " n"], training: bool
    ) -> Float[Array, "n classes"]:
        init = flax.linen.initializers.lecun_normal()
        temporal = self.param("temporal", init, (self.taps, self.temporal_filters))
        spatial = self.param(
            "spatial", init, (self.temporal_filters, eeg.shape[1], self.spatial_filters)
        )
        x = nn.CovariancePool(ridge=0.0)(filtered(eeg, temporal, spatial))
        x = nn.ReEig()(nn.BiMap(self.width)(x))
        norm = nn.SPDBatchNorm(
            variance=True,
            momentum=self.momentum,
            domains=self.sessions,
            use_bias=False,
            mean_steps=1,
            detach_mean=True,
        )
        x = norm(x, use_running_average=not training, domain=session)
        return flax.linen.Dense(self.classes)(nn.Vech()(nn.LogEig()(x)))


def filtered(
    eeg: Float[Array, "n channels time"],
    temporal: Float[Array, "taps filters"],
    spatial: Float[Array, "filters channels features"],
) -> Float[Array, "n time features"]:
    """Each channel convolved with each temporal filter, and the results mixed into features.

    On a CPU, XLA's convolutions are far slower than its matrix products. So the signal is cut into
    overlapping windows, and each is multiplied by a matrix that holds shifted copies of a filter.
    """
    taps, time = len(temporal), eeg.shape[-1]
    blocks, span = -(-time // _BLOCK), _BLOCK + taps - 1
    ends = (taps - 1) // 2, taps // 2 + blocks * _BLOCK - time
    padded = jnp.pad(eeg, [(0, 0), (0, 0), ends], "reflect")
    windows = jnp.stack([padded[..., i * _BLOCK :][..., :span] for i in range(blocks)], -2)
    shifts = np.stack([np.eye(span, _BLOCK, -tap, np.float32) for tap in range(taps)])
    banded = jnp.einsum("kwt,kf->fwt", shifts, temporal)
    bands = jnp.einsum("ncbw,fwt->nbtfc", windows, banded)
    features = jnp.einsum("nbtfc,fco->nbto", bands, spatial)
    return features.reshape(len(eeg), blocks * _BLOCK, -1)[:, :time]


def trainer(model: TSMNet, tx: optax.GradientTransformation) -> Any:
    """A function that takes one step of training, and returns the variables, state and loss."""

    @jax.jit
    def step(variables: Any, state: Any, eeg: Array, session: Array, labels: Array) -> Any:
        def loss(params: Any) -> tuple[Array, Any]:
            current = variables | {"params": params}
            logits, stats = model.apply(current, eeg, session, True, mutable="batch_stats")
            return losses.classification(logits, labels), stats

        (value, stats), gradients = jax.value_and_grad(loss, has_aux=True)(variables["params"])
        updates, state = tx.update(gradients, state, variables["params"])
        return stats | {"params": optax.apply_updates(variables["params"], updates)}, state, value

    return step


def main() -> float:
    rng = np.random.default_rng(0)
    labels, session = np.arange(96) % 2, np.arange(96) // 24
    sources = rng.normal(size=(96, 6, 100))
    sources[labels == 1, 0] *= 2
    gains = rng.lognormal(0, 0.7, (4, 6, 1))  # each session has its own
    eeg = (gains[session] * sources).astype(np.float32)
    train, test = ((eeg[rows], session[rows]) for rows in (session < 3, session == 3))

    model, tx = TSMNet(2, sessions=4, spatial_filters=8, width=6), optim.stiefel_adam(0.02)
    variables = jax.jit(model.init, static_argnums=3)(jax.random.key(0), *train, False)
    state, step = tx.init(variables["params"]), trainer(model, tx)
    for _ in range(60):
        variables, state, _ = step(variables, state, *train, labels[session < 3])

    # The new session gets its statistics from its own trials, without their labels.
    adapt = model.clone(momentum=0.0)
    logits, stats = jax.jit(lambda: adapt.apply(variables, *test, True, mutable="batch_stats"))()
    variables |= stats  # from here on, its trials can come one at a time, with training=False
    return float(np.mean(logits.argmax(-1) == labels[session == 3]))


if __name__ == "__main__":
    print(f"Accuracy on a new synthetic session: {main():.0%}")
