"""The kernel machine beside the quickest of the float pipelines that it is measured against."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from pyriemann.geometry.base import logm
from pyriemann.geometry.tangentspace import upper
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import spdjax
from benchmarks.sets import training_sets
from benchmarks.timing import Options, Row, compare
from experiments.peers import definite
from spdjax import data
from spdjax.estimators import SPDHashClassifier
from spdjax.linalg.lapack import single_threaded

PEER = "pyRiemann's log-covariances, logistic regression"
_TUNED = f"{PEER} with a cross-validated penalty"
_SEARCH = {
    "max_iter": 1000,
    "l1_ratios": (0,),
    "scoring": "neg_log_loss",
    "use_legacy_attributes": False,
}


def rows(options: Options) -> Iterator[Row]:
    for key in ["EEG"] if options.quick else ["EEG", "FPHA", "hockey"]:
        name, sets = training_sets(options, key)
        x = definite(data.covariances(sets)).astype(np.float32)
        peer = make_pipeline(FunctionTransformer(_features), LogisticRegression(max_iter=1000))
        work = f"kernel machine, {len(sets)} sets: {name}"
        peer_fit = {PEER: single_threaded()(partial(peer.fit, x, sets.labels))}  # its faster way
        yield compare(f"`fit`, {work}", partial(spdjax.fit, sets), peer_fit, _other_methods)
        if key == "EEG":  # on the larger sets, this peer takes minutes
            tuned = make_pipeline(FunctionTransformer(_features), LogisticRegressionCV(**_SEARCH))
            peer_fit = {_TUNED: single_threaded()(partial(tuned.fit, x, sets.labels))}
            yield compare(f"`fit`, {work}", partial(spdjax.fit, sets), peer_fit, _other_methods)
        estimator = SPDHashClassifier().fit(sets, np.asarray(sets.labels))
        ours, theirs = partial(estimator.predict, sets), single_threaded()(partial(peer.predict, x))
        yield compare(f"The estimator's `predict`, {work}", ours, {PEER: theirs}, _other_methods)


def _features(x: np.ndarray) -> np.ndarray:
    return upper(logm(x))


def _other_methods(*_: Any) -> str:
    return "different methods"
