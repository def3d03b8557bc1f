"""The scikit-learn estimators beside pyRiemann's, warm and as a whole new process."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyriemann import classification, tangentspace, transfer

from benchmarks.geometry import peers
from benchmarks.sets import training_sets
from benchmarks.startup import compile_sources, python
from benchmarks.timing import Options, Row, compare, near
from spdjax import data, estimators

_CROSS_VALIDATION = """
import sys, numpy
from sklearn.model_selection import cross_val_score
{}
saved = numpy.load(sys.argv[1])
print(cross_val_score(model, saved["x"], saved["y"], cv=5).mean())
"""
_OURS = "from spdjax.estimators import SPDHashClassifier; model = SPDHashClassifier()"
_THEIRS = """
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
model = make_pipeline(TangentSpace(), LogisticRegressionCV(max_iter=1000))
"""
# pyRiemann imports PyTorch if it finds it, which takes longer than its work.
_HIDE_TORCH = """
class Absent:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
"""


def rows(options: Options) -> Iterator[Row]:
    name, sets = training_sets(options, "EEG")
    x, y = np.float64(data.covariances(sets)), np.asarray(sets.labels)
    yield from _warm(np.asarray(x), y, f"{len(y)} matrices of 22×22, float64: {name}")
    if not options.quick:
        yield from _new_process(np.asarray(x), y, name)


def _warm(x: np.ndarray, y: np.ndarray, name: str) -> Iterator[Row]:
    domains = np.arange(len(x)) * 2 // len(x)
    encoded = transfer.encode_domains(x, y, domains)
    jobs = {
        "`Recenter.fit_transform` in two domains": (
            lambda: estimators.Recenter().fit_transform(x, domains=domains),
            lambda: transfer.TLCenter("1").fit_transform(*encoded),
        ),
        "`TangentSpace.fit_transform`": (
            lambda: estimators.TangentSpace().fit_transform(x),
            lambda: tangentspace.TangentSpace().fit_transform(x),
        ),
        "`MDM.fit` and `transform`": (
            lambda: estimators.MDM().fit(x, y).transform(x),
            lambda: classification.MDM().fit(x, y).transform(x),
        ),
    }
    for work, (ours, theirs) in jobs.items():
        yield compare(f"{work}, {name}", ours, peers(theirs), near)


def _new_process(x: np.ndarray, y: np.ndarray, name: str) -> Iterator[Row]:
    compile_sources()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(saved := Path(folder, "sets.npz"), x=x, y=y)
        ours, theirs, lean = (
            partial(python, "-W", "ignore", "-c", _CROSS_VALIDATION.format(model), saved)
            for model in (_OURS, _THEIRS, _HIDE_TORCH + _THEIRS)
        )
        cached = partial(
            ours,
            JAX_COMPILATION_CACHE_DIR=str(Path(folder, "compiled")),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
        for cache, job, torch, rival in [
            ("no", ours, "installed", theirs),
            ("JAX's", cached, "installed", theirs),
            ("JAX's", cached, "absent", lean),
        ]:
            work = f"Five-fold cross-validation in a new process, {cache} compilation cache: {name}"
            peer = f"pyRiemann with PyTorch {torch}, cross-validated logistic regression"
            yield compare(work, job, {peer: partial(rival, OMP_NUM_THREADS="1")}, _accuracies)


def _accuracies(ours: Any, theirs: Any) -> str:
    return f"different methods: {float(ours):.1%} right against {float(theirs):.1%}"
