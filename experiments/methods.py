"""The methods of the comparison. Each turns a split into stored features, and perhaps labels."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Shaped, UInt8

import spdjax
from spdjax import baselines, data, encoders, geometry
from spdjax.distances import Hamming


class Fitted(NamedTuple):
    queries: Shaped[np.ndarray, "test ..."]
    database: Shaped[np.ndarray, "train ..."]
    predicted: Shaped[np.ndarray, " test"] | None = None  # if None, the nearest neighbour decides
    details: dict[str, Any] | None = None  # the settings that the method chose for itself


class Method(NamedTuple):
    title: str
    fit: Callable[..., Fitted]  # takes the training sets, the test sets and `options`
    distances: Callable[[np.ndarray, np.ndarray], Float[np.ndarray, "test train"]]
    options: tuple[str, ...] = ()  # the settings that its result depends on


def _baseline(fit: Callable[..., baselines.Baseline], train: data.Sets, test: data.Sets) -> Fitted:
    model = fit(train)
    details = {name: getattr(model, name) for name in ("t", "width") if hasattr(model, name)}
    return Fitted(model.embed(test), model.gallery, details=details)


def _pls(train: data.Sets, test: data.Sets) -> Fitted:
    model = baselines.CDL.fit(train, variant="pls")
    return Fitted(model.embed(test), model.gallery, model.predict(test))


def _hashing(supervised: bool, train: data.Sets, test: data.Sets, seed: int, bits: int) -> Fitted:
    key, logs = jax.random.key(seed), data.log_covariances(train)
    encoder: encoders.VectorEncoder
    if supervised:
        encoder = encoders.SDH.fit(key, logs, train.labels, bits)
    else:  # ITQ has at most a bit for each column
        encoder = encoders.ITQ.fit(key, logs, min(bits, logs.shape[1]))
    queries, database = (np.asarray(encoder.encode(x)) for x in (data.log_covariances(test), logs))
    return Fitted(queries, database)


def _network(store: str, train: data.Sets, test: data.Sets, **settings: Any) -> Fitted:
    hasher = spdjax.fit(train, progress=True, **settings)
    queries, database = (np.asarray(getattr(hasher, store)(sets)) for sets in (test, train))
    return Fitted(queries, database, hasher.predict(test), hasher.settings)


@jax.jit
def _bit_counts(queries: UInt8[Any, "test bytes"], codes: UInt8[Any, "train bytes"]) -> jax.Array:
    return Hamming(queries).to(codes)


def _hamming(queries: np.ndarray, database: np.ndarray) -> np.ndarray:
    return np.asarray(_bit_counts(queries, database))


def _spdml(title: str, metric: Literal["airm", "stein"]) -> Method:
    @spdjax.linalg.lapack.single_threaded()
    def distances(queries: np.ndarray, database: np.ndarray) -> np.ndarray:
        return np.asarray(geometry.pairwise(queries, database, metric, squared=True))

    fit = partial(baselines.SPDML.fit, metric=metric, progress=True)
    return Method(title, partial(_baseline, fit), distances)


_euclidean = baselines.squared_distances
_HASHING = ("seed", "bits")
_TRAINING = ("seed", "dims", "epochs", "batch_size", "learning_rate")

METHODS = {
    "cdl": Method("CDL (LDA)", partial(_baseline, baselines.CDL.fit), _euclidean),
    "cdl-pls": Method("CDL (PLS)", _pls, _euclidean),
    "rmml": Method("RMML", partial(_baseline, baselines.RMML.fit), _euclidean),
    "spdml-aim": _spdml("SPDML-AIM", "airm"),
    "spdml-stein": _spdml("SPDML-Stein", "stein"),
    "itq": Method("ITQ", partial(_hashing, False), _hamming, _HASHING),
    "sdh": Method("SDH", partial(_hashing, True), _hamming, _HASHING),
    "spdnet": Method(
        "SPDNet", partial(_network, "features", recipe="spdnet"), _euclidean, _TRAINING
    ),
    "spdhnet": Method(
        "SPDHNet", partial(_network, "encode", recipe="paper"), _hamming, (*_TRAINING, "bits")
    ),
    "kernel": Method("Kernel machine", partial(_network, "encode"), _hamming, _HASHING),
}
