"""Float features from pyRiemann with scikit-learn's linear classifiers: the accuracy to beat."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pyriemann.geometry.base import logm
from pyriemann.geometry.tangentspace import upper
from pyriemann.tangentspace import TangentSpace
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from spdjax import data, metrics


def scores(train: data.Sets, test: data.Sets) -> Iterator[tuple[str, float, float]]:
    """Each peer's name, accuracy, and mAP by the better of two distances between its outputs."""
    x, queries = (definite(data.covariances(sets)) for sets in (train, test))
    # The affine-invariant mean of large matrices takes many minutes.
    tangent = TangentSpace(
        {"mean": "riemann" if x.shape[-1] < 100 else "logeuclid", "map": "riemann"}
    )
    features = {
        "tangent space": tangent.fit(x).transform,
        "log-covariances": lambda matrices: upper(logm(matrices)),
    }
    for space, transform in features.items():
        a, b = transform(x), transform(queries)
        if a.shape[1] > 5000:  # the same geometry, in few enough columns for LDA
            rotation = PCA().fit(a)
            a, b = rotation.transform(a), rotation.transform(b)
        for name, right, precision in linear_scores(a, train.labels, b, test.labels):
            yield f"{space}, {name}", right, precision


def linear_scores(
    x: np.ndarray, labels: Any, queries: np.ndarray, truth: Any, **more: Any
) -> Iterator[tuple[str, float, float]]:
    """The same figures for each classifier of float features, and for `more` classifiers."""
    classifiers = {
        "logistic regression": LogisticRegression(max_iter=1000),
        "shrinkage LDA": LinearDiscriminantAnalysis("lsqr", "auto"),
    }
    for name, classifier in (classifiers | more).items():
        classifier.fit(x, labels)
        scores = (classifier.decision_function(z).reshape(len(z), -1) for z in (queries, x))
        rankings = [cdist(*scores, "cosine")]
        if hasattr(classifier, "predict_proba"):
            rankings.append(cdist(classifier.predict_proba(queries), classifier.predict_proba(x)))
        maps = [float(metrics.mean_average_precision(d, truth, labels)) for d in rankings]
        yield name, classifier.score(queries, truth), max(maps)


def definite(matrices: np.ndarray) -> np.ndarray:
    """The matrices in float64, with a ridge far below rounding that makes a zero one usable."""
    scale = np.trace(matrices.mean(0)) / matrices.shape[-1]
    return np.float64(matrices) + 1e-9 * scale * np.eye(matrices.shape[-1])
