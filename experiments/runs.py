"""One method on one split. A finished run is kept under a name made of all that it depends on."""

import hashlib
import json
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Shaped

from experiments.methods import METHODS, Fitted, Method
from spdjax import data, devices, metrics, storage

Result = dict[str, Any]

_MOST_KEPT_BYTES = 2**26  # larger features are quicker to compute again than to keep
_TIMING_SECONDS = 0.2


def fingerprint(*values: Any) -> str:
    """A short name for some JSON values and arrays."""
    return hashlib.sha256(json.dumps(values, default=np.ndarray.tolist).encode()).hexdigest()[:12]


def identify(name: str, digest: str, sets: data.Sets, settings: dict[str, Any]) -> Result:
    """All that a method's result depends on, for sets whose contents have this `digest`."""
    source = {"data": digest, "split": fingerprint(sets.is_train)}
    given = {key: settings[key] for key in METHODS[name].options if settings[key] is not None}
    return {"method": name, "settings": given, **source, "device": devices.current().device_kind}


def path_of(folder: Path, identity: Result) -> Path:
    return folder / "runs" / f"{identity['method']}-{fingerprint(identity)}.json"


def run(path: Path, identity: Result, sets: data.Sets) -> None:
    """Fit the method, rank the training sets for each test set, and keep the result."""
    method = METHODS[identity["method"]]
    train, test = sets.split()
    wall, cpu = time.perf_counter(), time.process_time()
    fitted = method.fit(train, test, **identity["settings"])
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    distances, seconds = _timed_distances(method, fitted)
    predicted = fitted.predicted
    if predicted is None:
        predicted = _nearest_label(distances, np.asarray(train.labels))
    result: Result = {
        "accuracy": metrics.accuracy(predicted, np.asarray(test.labels)),
        "map": float(metrics.mean_average_precision(distances, test.labels, train.labels)),
        "bytes": fitted.queries.nbytes + fitted.database.nbytes,
        "distance_seconds": seconds,
        "fit_seconds": wall,
        "fit_cpu_seconds": cpu,
        "details": fitted.details,
    }
    path.parent.mkdir(exist_ok=True)
    if result["bytes"] <= _MOST_KEPT_BYTES:
        storage.save(path.with_suffix(".spdjax"), [fitted.queries, fitted.database])
    write_json(path, identity | result)


def retime(path: Path, identity: Result, sets: data.Sets) -> None:
    """Time a finished run's distances again, on the features that it kept."""
    if not path.with_suffix(".spdjax").exists():
        return run(path, identity, sets)
    fitted = Fitted(*storage.load(path.with_suffix(".spdjax"), list))
    _, seconds = _timed_distances(METHODS[identity["method"]], fitted)
    write_json(path, read_json(path) | {"distance_seconds": seconds})


def read_json(path: Path) -> Result:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Result) -> None:
    with storage.replacing(path) as scratch:
        scratch.write_text(json.dumps(value, indent=2) + "\n")


def _timed_distances(method: Method, fitted: Fitted) -> tuple[np.ndarray, float]:
    """The distances and their median time. The first call counts only if it is very slow."""
    times: list[float] = []
    while sum(times[1:]) < _TIMING_SECONDS and sum(times) < 10:
        start = time.perf_counter()
        distances = method.distances(fitted.queries, fitted.database)
        times.append(time.perf_counter() - start)
    return distances, statistics.median(times[1:] or times)


def _nearest_label(
    distances: Float[np.ndarray, "test train"], labels: Shaped[np.ndarray, " train"]
) -> Shaped[np.ndarray, " test"]:
    """Tied nearest neighbours vote, so the order of the training sets does not matter."""
    classes = np.unique(labels)
    nearest = distances == distances.min(1, keepdims=True)
    return classes[(nearest.astype(np.float32) @ (labels[:, None] == classes)).argmax(1)]
