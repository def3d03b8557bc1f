"""The rows of the contract table: every function and layer, beside its literal formula.

A subject is a function of parameters and a stack of 4 × 4 matrices. Its formula takes the same
arguments, and uses NumPy, SciPy or pyRiemann.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from pyriemann.geometry import distance, geodesic, mean, tangentspace

from spdjax import features, geometry, linalg, nn

EPS = 0.2
RNG = np.random.default_rng(1)


class Subject(NamedTuple):
    function: Callable[..., Any]
    formula: Callable[..., Any] | None  # without one, the function's own values are differenced
    params: Any = ()
    forward: Callable[..., Any] | None = None  # the function, if forward mode needs an option


def orthonormal(*shape):
    return np.linalg.qr(RNG.normal(size=shape))[0]


def matrices():
    """Two stacks of 8, which is enough for the kernels. Ties are exact, rounded and near."""
    spectra = [[1, 1, 1, 1], [4, 1, 1, 1], [4, 1, 1, 1], [0.5, 0.5, 2, 2], [0.1, 0.1, 3, 3]]
    spectra += [[1, 1 + 1e-9, 1 + 1e-5, 2], [0.7, 0.7, 0.7, 0.7], [0.4, 0.9, 1.5, 3]]
    q = orthonormal(2, 8, 4, 4)
    q[:, :2] = np.eye(4)
    return (q * np.array(spectra)[:, None]) @ q.mT


def spectral(f, x):
    values, u = np.linalg.eigh(x)
    return (u * f(values)[..., None, :]) @ u.mT


log, exp = partial(spectral, np.log), partial(spectral, np.exp)
rectify = partial(spectral, lambda s: np.maximum(s, EPS))


def power(x, p):
    return spectral(lambda s: s**p, x)


def trace(x):
    return np.einsum("...ii", x)[..., None, None]


def ridged(x):
    return x + 0.05 * trace(x) * np.eye(4)


def covariance(frames):
    centred = frames - frames.mean(-2, keepdims=True)
    return ridged(centred.mT @ centred / (frames.shape[-2] - 1))


def matrix_function(function, formula, params=()):
    """`function(x, *params)`, which has the option `forward_mode`."""

    def call(params, x, **options):
        return function(x, *params, **options)

    forward = partial(call, forward_mode=True)
    return Subject(call, lambda params, x: formula(x, *params), params, forward)


def layer(module, formula, params=None, before=lambda x: x, options=lambda x: {}):
    def call(module, params, x):
        variables = {"params": params}
        y, _ = module.apply(variables, before(x), mutable="batch_stats", **options(x))
        return y.logits if isinstance(y, nn.Output) else y

    forward = module.clone(forward_mode=True) if hasattr(module, "forward_mode") else module
    return Subject(partial(call, module), formula, params or {}, partial(call, forward))


def dense(inputs, outputs):
    return {"kernel": RNG.normal(size=(inputs, outputs)) / 3, "bias": RNG.normal(size=outputs)}


def affine(params, x):
    return x.reshape(len(x), -1) @ params["kernel"] + params["bias"]


def bimaps(*dims, drift=0.0):
    shapes = pairwise(dims)
    weights = [orthonormal(*shape) + drift * RNG.normal(size=shape) for shape in shapes]
    return {f"BiMap_{i}": {"stiefel": w} for i, w in enumerate(weights)}


def backbone(params, x):
    for depth, weight in enumerate(params.values()):
        x = weight["stiefel"].T @ (rectify(x) if depth else x) @ weight["stiefel"]
    return log(x)


def hashing(params, x):
    return affine(params["classifier"], np.tanh(affine(params["hash"], x)))


def batch_norm(params, x):
    whiten = power(karcher(x), -0.5)
    logs = log(whiten @ x @ whiten)
    spread = np.sqrt(np.sum(logs**2) / len(x) + 1e-5)
    bias = exp((params["bias"] + params["bias"].T) / 4)
    return bias @ exp(logs * np.exp(params["log_scale"]) / spread) @ bias


def domains(x):
    return (x[:, 0, 0] + x[:, 1, 1] + x[:, 2, 2] + x[:, 3, 3] > 5.5).astype("int32")


def recentred(_, x):
    """Each domain, whitened by one Karcher step from its arithmetic mean."""
    means = np.array([karcher(x[domains(x) == i], steps=1, rate=1) for i in range(2)])
    whiten = power(means, -0.5)[domains(x)]
    return (whiten @ x @ whiten)[:, None]


def centred_logs(params, x):
    w = params["BiMap_0"]["stiefel"] @ params["whitening"] / np.exp(params["log_size"] / 2)
    return params["gain"] * (log(w.T @ x @ w) - (params["centre"] + params["centre"].T) / 2)


def karcher(x, weights=None, steps=60, rate=0.8):
    centre = x.mean(0)
    for _ in range(steps):
        root, whiten = power(centre, 0.5), power(centre, -0.5)
        centre = root @ exp(rate * np.average(log(whiten @ x @ whiten), 0, weights)) @ root
    return centre


def few_frames(x):
    """Two frames of four features, whose covariance has three equal eigenvalues."""
    return x[:, :2]


def pooled(x):
    return linalg.factored_covariance(few_frames(x), ridge=0.05)


def vech(x):
    return (x * np.sqrt(2 - np.eye(4)))[:, *np.triu_indices(4)]


def shrinkage(params, x):
    s = 1 / (1 + np.exp(-params["logit"]))
    return (1 - s) * x + s * trace(x) / 4 * np.eye(4)


def dropout(_, x):
    """At a rate so low that it keeps everything, however the keys are spread over devices."""
    return nn.SPDDropout(1e-12).apply({}, x, False, rngs={"dropout": jax.random.key(0)})


def appearance(weights, x):
    return ridged(np.array([np.cov(rows.T, aweights=np.tile(weights, 2)) for rows in x]))


def change(weights, x):
    steps = x[:, 2:] - x[:, :2]
    shares = weights[:, None] * np.linalg.norm(steps, axis=-1, keepdims=True)
    return ridged((shares * steps).mT @ steps / shares.sum(1, keepdims=True))


def token_pool(module, formula):
    """Of two frames with two patches. The layer calls its function, so one row tests both."""

    def call(weights, x):
        return module.apply({}, x.reshape(-1, 2, 2, 4), weights=weights)

    return Subject(call, formula, np.array([0.5, 1.5]))


def head():
    return {"hash": dense(4, 5), "classifier": dense(5, 2)}


def project(params, x):
    w = params["backbone"]["BiMap_0"]["stiefel"]
    return w.T @ x @ w


def spdhnet(params, x):
    return hashing(params["head"], backbone(params["backbone"], x))


SUBJECTS = {
    "logm": matrix_function(linalg.logm, log),
    "logm with a floor": matrix_function(
        linalg.logm, lambda x, floor: spectral(lambda s: np.log(s.clip(floor)), x), (np.array(EPS),)
    ),
    "expm": matrix_function(linalg.expm, exp),
    "sqrtm": matrix_function(linalg.sqrtm, lambda x: power(x, 0.5)),
    "powm": matrix_function(linalg.powm, power, (np.array(-0.7),)),
    "powm of factors": matrix_function(
        lambda x, p, **options: linalg.powm(pooled(x), p, **options),
        lambda x, p: power(covariance(few_frames(x)), p),
        (np.array(0.5),),
    ),
    "rectify": matrix_function(partial(linalg.rectify, eps=EPS), rectify),
    "unvech": Subject(lambda _, x: linalg.unvech(linalg.vech(x)), lambda _, x: x),
    "CovariancePool": layer(nn.CovariancePool(0.05), lambda _, x: covariance(x)),
    "CovariancePool with options": layer(nn.CovariancePool(shrinkage="oas", keep_mean=True), None),
    "AppearancePool": token_pool(features.AppearancePool(0.05), appearance),
    "ChangePool": token_pool(features.ChangePool(0.05, by_length=True), change),
    "BiMap": layer(
        nn.BiMap(3),
        lambda p, x: p["stiefel"].T @ covariance(few_frames(x)) @ p["stiefel"],
        {"stiefel": RNG.normal(size=(4, 3))},
        pooled,
    ),
    "MultiBiMap": layer(
        nn.MultiBiMap(3, channels=2),
        lambda p, x: p["stiefel"][:, 0].mT @ x[:, None] @ p["stiefel"][:, 0],
        {"stiefel": orthonormal(2, 1, 4, 3)},
        lambda x: x[:, None],
    ),
    "ReEig": layer(nn.ReEig(EPS), lambda _, x: rectify(x)),
    "LogEig": layer(nn.LogEig(), lambda _, x: log(x)),
    "ExpEig": layer(nn.ExpEig(), lambda _, x: exp(x)),
    "PowerEig": layer(nn.PowerEig(0.3), lambda _, x: power(x, 0.3)),
    "TraceNorm": layer(nn.TraceNorm(), lambda _, x: x / trace(x)),
    "Shrinkage": layer(nn.Shrinkage(learn=True), shrinkage, {"logit": np.array(-1.0)}),
    "SPDDropout": Subject(dropout, lambda _, x: x),
    "Vech": layer(nn.Vech(), lambda _, x: vech(x)),
    "SPDBatchNorm": layer(
        nn.SPDBatchNorm(variance=True, use_running_average=False),
        batch_norm,
        {"bias": np.zeros((4, 4)), "log_scale": np.array(0.1)},
    ),
    "SPDBatchNorm by channel and domain": layer(
        nn.SPDBatchNorm(by_channel=True, domains=2, use_bias=False, mean_steps=1),
        recentred,
        before=lambda x: x[:, None],
        options=lambda x: {"use_running_average": False, "domain": domains(x)},
    ),
    "SPDBatchNorm, logeuclid": layer(
        nn.SPDBatchNorm("logeuclid", use_running_average=False),
        lambda p, x: exp(log(x) - log(x).mean(0) + p["bias"]),
        {"bias": np.zeros((4, 4))},
    ),
    "HashingBlock": layer(
        nn.HashingBlock(5, 2), lambda p, x: hashing(p, x[:, :2, :2]), head(), lambda x: x[:, :2, :2]
    ),
    "Backbone off the manifold": layer(
        nn.Backbone((4, 3, 2), EPS),
        lambda p, x: backbone(p, covariance(few_frames(x))),
        bimaps(4, 3, 2, drift=0.3),
        pooled,
    ),
    "Backbone from data": layer(
        nn.Backbone((4, 3), 1e-6, from_data=True),
        centred_logs,
        bimaps(4, 3)
        | {
            "whitening": 2 * np.eye(3),
            "centre": np.eye(3),
            "gain": np.array(0.7),
            "log_size": np.array(0.4),
        },
    ),
    "SPDNet": layer(
        nn.SPDNet((4, 3), 2, 1e-6),
        lambda p, x: affine(p["classifier"], log(project(p, covariance(few_frames(x))))),
        {"backbone": bimaps(4, 3), "classifier": dense(9, 2)},
        pooled,
    ),
    "SPDHNet": layer(
        nn.SPDHNet((4, 3, 2), 5, 2, EPS), spdhnet, {"backbone": bimaps(4, 3, 2), "head": head()}
    ),
}


def frechet(f, x, directions):
    """The derivatives of SciPy's function `f` at X, from its values at block matrices."""
    return np.array([f(np.block([[x, e], [0 * x, x]]))[:4, 4:] for e in directions])


d_exp, d_log = partial(frechet, scipy.linalg.expm), partial(frechet, scipy.linalg.logm)
# pyRiemann's versions of these lose too many digits at close eigenvalues to be differenced twice.
LOG_EUCLIDEAN = {
    "log_map": lambda x, a: d_exp(log(a), log(x) - log(a)),
    "exp_map": lambda v, a: exp(log(a) + d_log(a, v)),
    "transport": lambda v, a, b: d_exp(log(b), d_log(a, v)),
}


def geometry_subjects(metric, name):
    """Each function's parameters are the matrices that the whole batch shares."""
    a, b = 2 * np.eye(4), np.diag([3.0, 1, 1, 1])

    def ours(function, *arguments, **options):
        return getattr(geometry, function)(*arguments, metric=metric, **options)

    def peer(function, *arguments, **options):
        if metric == "logeuclid":
            return LOG_EUCLIDEAN[function](*arguments)
        return getattr(tangentspace, f"{function}_{name}")(*arguments, **options)

    def table(x, y, squared=True):
        return distance.pairwise_distance(x, y, name, squared=squared)

    def centre(_, x):
        if metric == "airm":
            return karcher(x, x[:, 0, 0])
        settings = {"tol": 0, "maxiter": 150} if metric in ("wasserstein", "stein") else {}
        return mean.gmean(x, metric=name, sample_weight=x[:, 0, 0], **settings)

    measures = {
        "distance": Subject(
            lambda a, x: ours("distance", x, a), lambda a, x: table(x, a[None], False)[:, 0], a
        ),
        # The first matrix meets itself, where the squared distance is smooth.
        "pairwise": Subject(
            lambda b, x: ours("pairwise", b, x, squared=True), table, np.array([np.eye(4), b])
        ),
        "mean": Subject(lambda _, x: ours("mean", x, x[:, 0, 0]), centre),
    }
    maps = {
        "geodesic": Subject(
            lambda p, x: ours("geodesic", p[0], x, p[1]),
            lambda p, x: np.array([geodesic.geodesic(p[0], y, float(p[1]), name) for y in x]),
            (b, np.array(0.3)),
        ),
        "log_map": Subject(
            lambda a, x: ours("log_map", x, a), lambda a, x: peer("log_map", x, a, C12=True), a
        ),
        "exp_map": Subject(
            lambda b, x: ours("exp_map", x / 4, b),
            lambda b, x: peer("exp_map", x / 4, b, Cm12=True),
            b,
        ),
        "transport": Subject(
            lambda p, x: ours("transport", x, *p),
            None if metric == "wasserstein" else lambda p, x: peer("transport", x, *p),
            (a, b),
        ),
        "tangent_features": Subject(
            lambda a, x: jnp.sum(ours("tangent_features", x, a) ** 2, -1),
            lambda a, x: table(x, a[None])[:, 0],
            a,
        ),
    }
    return (measures if metric == "stein" else measures | maps).items()


for metric, name in zip(
    geometry.METRICS, ["riemann", "logeuclid", "logchol", "wasserstein", "logdet"], strict=True
):
    SUBJECTS |= {f"{f}, {metric}": subject for f, subject in geometry_subjects(metric, name)}
