"""The kernel machine beside the quickest of the float pipelines that it is measured against."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyriemann.geometry.base import logm
from pyriemann.geometry.tangentspace import upper
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import spdjax
from benchmarks.sets import training_sets
from benchmarks.startup import compile_sources, python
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
_FIVE_FOLDS = """
import sys, numpy
from sklearn.model_selection import cross_val_score
{}
with numpy.load(sys.argv[1]) as arrays:
    print(cross_val_score(model, arrays["x"], arrays["y"]).mean())
"""
_OUR_MODEL = "from spdjax.estimators import SPDHashClassifier; model = SPDHashClassifier()"
_PEER_MODEL = f"""
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
model = make_pipeline(TangentSpace(), LogisticRegressionCV(**{_SEARCH}))
"""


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
            yield _new_process(
                f"Five-fold cross-validation in a new process, {work}", x, sets.labels
            )
        estimator = SPDHashClassifier().fit(sets, np.asarray(sets.labels))
        ours, theirs = partial(estimator.predict, sets), single_threaded()(partial(peer.predict, x))
        yield compare(f"The estimator's `predict`, {work}", ours, {PEER: theirs}, _other_methods)


def _new_process(work: str, x: np.ndarray, labels: Any) -> Row:
    compile_sources()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sets.npz")
        np.savez(path, x=x, y=labels)
        ours = partial(python, "-c", _FIVE_FOLDS.format(_OUR_MODEL), path)
        theirs = partial(python, "-c", _FIVE_FOLDS.format(_PEER_MODEL), path, OMP_NUM_THREADS="1")
        peer = "pyRiemann's tangent space, logistic regression with a cross-validated penalty"
        return compare(work, ours, {peer: theirs}, _accuracies)


def _accuracies(ours: bytes, theirs: bytes) -> str:
    return f"accuracy {float(ours):.1%} against {float(theirs):.1%}"


def _features(x: np.ndarray) -> np.ndarray:
    return upper(logm(x))


def _other_methods(*_: Any) -> str:
    return "different methods"
