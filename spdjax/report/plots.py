"""The charts of an evaluation, each as an SVG file's bytes."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from spdjax.report.evaluation import Evaluation
from spdjax.report.text import printable

_BLUE, _ORANGE, _GREY = "#2563a8", "#c2571a", "#8a929c"
_STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
}
_MOST_NAMED, _MOST_COUNTED = 25, 12  # the most classes whose names, or counts, fit on a chart


def charts(evaluation: Evaluation) -> dict[str, bytes]:
    """The charts, by their titles."""
    drawings = {
        "Training": _training,
        "Confusion matrix": _confusion,
        "Calibration": _calibration,
        "Precision and recall": _precision_recall,
        "Bit balance": _balance,
    }
    return {title: _svg(draw, evaluation) for title, draw in drawings.items()}


def _svg(draw: Callable[[Any, Evaluation], None], evaluation: Evaluation) -> bytes:
    from matplotlib import figure, rc_context

    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        sheet, file = figure.Figure((3.4, 2.8), layout="constrained"), io.BytesIO()
        draw(sheet.add_subplot(), evaluation)
        sheet.savefig(file, format="svg", dpi=200, metadata={"Date": None})
    return file.getvalue()


def _training(axes: Any, evaluation: Evaluation) -> None:
    right = axes.twinx()
    for side, name, color in ((axes, "loss", _BLUE), (right, "accuracy", _ORANGE)):
        values = evaluation.history[name]
        side.plot(np.arange(len(values)) + 1, values, color=color, marker="." * (len(values) < 9))
        side.set_ylabel(name, color=color)
    axes.set_xlabel("epoch")
    axes.locator_params("x", integer=True)
    right.set_ylim(0, 1.02)


def _confusion(axes: Any, evaluation: Evaluation) -> None:
    counts = evaluation.confusion
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.set(xlabel="predicted", ylabel="true", xticks=[], yticks=[])
    if len(counts) <= _MOST_NAMED:
        names = [printable(name) for name in evaluation.classes]
        names = [name if len(name) <= 12 else f"{name[:11]}…" for name in names]
        size = min(8, 130 / len(names))
        turn = 90 * (max(map(len, names)) > 2)
        axes.set_xticks(range(len(names)), names, rotation=turn, fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
    for row, column in np.argwhere(counts) if len(counts) <= _MOST_COUNTED else ():
        ink = "white" if fractions[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=7)


def _calibration(axes: Any, evaluation: Evaluation) -> None:
    _, _, confidences, accuracies, counts = evaluation.calibration
    axes.plot([0, 1], [0, 1], color=_ORANGE, linestyle="--", linewidth=1)
    areas = 8 + 150 * np.divide(counts, max(counts))
    axes.scatter(confidences, accuracies, areas, _BLUE, clip_on=False)
    axes.set(xlabel="confidence (area: queries)", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))


def _precision_recall(axes: Any, evaluation: Evaluation) -> None:
    axes.plot(evaluation.recall, evaluation.precision, color=_BLUE)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))


def _balance(axes: Any, evaluation: Evaluation) -> None:
    axes.stairs(np.sort(evaluation.bit_balance), fill=True, color=_BLUE)
    axes.axhline(0.5, color=_ORANGE, linestyle="--", linewidth=1)
    axes.set(xlabel="bits, sorted", ylabel="fraction of codes with the bit set", ylim=(0, 1))
    axes.margins(x=0)
