"""Measure `spdjax train` and `evaluate` on clips or photo sets, beside DINOv2's mean token.

The peer is shown with whichever linear model does best on the test sets. Figures are percentages.
"""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.svm import LinearSVC

import spdjax
from experiments import mean_token, peers
from spdjax import cli


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.clips", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="labelled clips or photo sets")
    parser.add_argument("--holdout", help="the fraction to test on, if the data has no split")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model")
        _command("train", args.data, "-o", path, *["--holdout", args.holdout] * bool(args.holdout))
        ours = _command("evaluate", path, args.data)
        model: spdjax.SetHasher = spdjax.load(path)
    print("| Method | Accuracy | mAP |\n|---|---:|---:|")
    print(f"| spdjax, {model.bits} bits | {100 * ours['accuracy']:.1f} | {100 * ours['map']:.1f} |")

    sets, embed = model.read(args.data), mean_token.embedder(bfloat16=True)
    seen = np.isin(sets.digests, model.settings["trained_on"])
    is_train = seen if sets.is_train is None else sets.is_train
    x, y = np.stack([embed(name) for name in sets.names]), sets.labels
    more = {"ridge regression": RidgeClassifierCV(np.logspace(-1, 4, 11)), "SVM": LinearSVC()}
    scores = [*peers.linear_scores(x[is_train], y[is_train], x[~is_train], y[~is_train], **more)]
    name, accuracy, _ = max(scores, key=lambda score: score[1])
    precision = max(score[2] for score in scores)
    print(f"| Mean token in float, {name} | {100 * accuracy:.1f} | {100 * precision:.1f} |")
    calibration, unfamiliar = ours["calibration"]["error"], ours["unfamiliar"] / ours["queries"]
    print(f"\nCalibration error {calibration:.1%}; {unfamiliar:.1%} of the test sets unfamiliar.")


def _command(*arguments: Any) -> Any:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if status := cli.main([*map(str, arguments), "--json"]):
            raise SystemExit(status)
    return json.loads(output.getvalue())


if __name__ == "__main__":
    main()
