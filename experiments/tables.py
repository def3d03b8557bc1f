"""The paper's two tables, for the terminal and as Markdown."""

import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from rich import box, console, table, text

from experiments.experiment import Experiment
from experiments.methods import METHODS
from experiments.runs import Result

Summary = dict[str, dict[str, dict[str, Any]]]  # method, figure, then "mean" and "std"


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the heading first


def _size(count: float) -> str:
    power = min((int(count).bit_length() - 1) // 10, 3) if count else 0
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _duration(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:,.2f} s"


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}"


_LAYOUT: dict[str, dict[str, tuple[str, Callable[[float], str]]]] = {
    "Table I: accuracy and mAP, in percent": {
        "accuracy": ("Accuracy", _percent),
        "map": ("mAP", _percent),
    },
    "Table II: storage of all features, and time for all test distances": {
        "bytes": ("Storage", _size),
        "distance_seconds": ("Time", _duration),
    },
}


def summarise(results: dict[str, list[Result]]) -> Summary:
    """The mean and standard deviation of each figure; no deviation for a single run."""

    def moments(values: list[float]) -> dict[str, Any]:
        spread = statistics.stdev(values) if len(values) > 1 else None
        return {"mean": statistics.fmean(values), "std": spread}

    keys = [key for columns in _LAYOUT.values() for key in columns]
    return {
        name: {key: moments([run[key] for run in runs]) for key in keys}
        for name, runs in results.items()
    }


def tabulate(summary: Summary, experiment: Experiment) -> list[Table]:
    tables = []
    for title, figures in _LAYOUT.items():
        columns = [["Method", *(METHODS[name].title for name in summary)]]
        for key, (heading, show) in figures.items():
            columns.append([heading, *(_cell(show, **row[key]) for row in summary.values())])
        for key, (heading, _) in figures.items():
            theirs = [getattr(experiment.published.get(name), key, "") for name in summary]
            if any(theirs):
                columns.append([f"{heading}, paper's on {experiment.title}", *theirs])
        tables.append(Table(title, [list(row) for row in zip(*columns, strict=True)]))
    return tables


def _cell(show: Callable[[float], str], mean: float, std: float | None) -> str:
    return f"{show(mean)} ± {show(std)}" if std else show(mean)


def markdown(caption: str, tables: list[Table]) -> str:
    lines = [caption]
    for title, (heading, *rows) in tables:
        rule = ["---"] + ["---:"] * (len(heading) - 1)
        lines += ["", title, "", *(f"| {' | '.join(row)} |" for row in (heading, rule, *rows))]
    return "\n".join(lines) + "\n"


def show(caption: str, tables: list[Table]) -> None:
    terminal = console.Console()
    terminal.print(text.Text(caption))
    for title, (heading, *rows) in tables:
        figures = (table.Column(name, justify="right") for name in heading[1:])
        drawn = table.Table(heading[0], *figures, box=box.SIMPLE_HEAD)
        for row in rows:
            drawn.add_row(*row)
        terminal.print("", title, drawn, sep="\n", highlight=False)
