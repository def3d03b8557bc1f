"""`spdjax demo`: try it all on handwritten digits, with no download."""

import argparse

import numpy as np

from spdjax import data
from spdjax.cli.models import result
from spdjax.cli.outputs import Output, Result
from spdjax.report.evaluation import evaluate
from spdjax.report.pages import write_evaluation
from spdjax.train import fit

_FRAMES, _TRAINING_SETS, _TEST_SETS = 4, 30, 20  # the sets are counted for each digit


def run_demo(options: argparse.Namespace) -> Result:
    page = options.report and Output(options.report, options.force)
    training, test = digit_sets().split()
    model = fit(training, progress=options.progress)
    evaluation = evaluate(model, test, training)
    summary = (
        f"Sets of {_FRAMES} handwritten digits, formed from scikit-learn's, in {model.bits}-bit "
        "codes. No image is in both a training set and a test set."
    )
    if page:
        page.write(write_evaluation, evaluation, summary)
    return result(evaluation, summary)


def digit_sets() -> data.ImageSets:
    """Training sets from the first half of each digit's images, and test sets from the second."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    rng, sets = np.random.default_rng(0), []
    for digit in range(10):
        halves = np.array_split(images[digits.target == digit], 2)
        for side, half, count in zip(
            ("train", "test"), halves, (_TRAINING_SETS, _TEST_SETS), strict=True
        ):
            for number in range(count):
                frames = rng.choice(half, _FRAMES, replace=False)
                sets.append((frames, digit, f"{side} set {digit}-{number}", side == "train"))
    arrays, labels, names, is_train = zip(*sets, strict=True)
    return data.ImageSets.from_arrays(arrays, labels, names=names, is_train=is_train)
