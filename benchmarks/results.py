"""Each suite's rows, kept as it finishes, and the table and chart made from all that are kept."""

import dataclasses
import json
import os
import platform
from importlib import metadata
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.timing import Row
from spdjax import devices

_HEADER = "| Suite | Work | spdjax | First call | Peer | Its time | Ratio | Note |"
_PACKAGES = {
    "jax",
    "numba",
    "torch",
    "spd_learn",
    "geoopt",
    "pyriemann",
    "faiss-cpu",
    "transformers",
}
_OWN_VARIANTS = ("commands", "eager", "eigh", "search_choices")


def line(suite: str, row: Row) -> str:
    """The row in Markdown."""
    ours, peer = map(_duration, (row.seconds, row.peer_seconds))
    cells = [row.work, ours, _duration(row.first_seconds), row.peer, peer, f"{_ratio(row):.1f}×"]
    return f"| {' | '.join([suite, *cells, row.note])} |"


def keep(folder: Path, suite: str, rows: list[Row]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    record = {"machine": _machine(), "rows": [dataclasses.asdict(row) for row in rows]}
    (folder / f"{suite}.json").write_text(json.dumps(record, indent=1), encoding="utf-8")


def summarise(folder: Path) -> Path:
    """Write the table, and a chart sorted by ratio. Returns the table's path."""
    machines, lines, everything = set(), [], []
    for path in sorted(folder.glob("*.json")):
        record = json.loads(path.read_text(encoding="utf-8"))
        rows = [Row(**row) for row in record["rows"]]
        machines.add(record["machine"])
        lines += [line(path.stem, row) for row in rows]
        everything += [] if path.stem in _OWN_VARIANTS else rows
    _chart(sorted(everything, key=_ratio), folder / "timings.png")
    ratios = np.array([round(_ratio(row), 1) for row in everything])
    tally = (
        f"Of the {len(ratios)} rows with an outside peer, {sum(ratios >= 2)} are at least twice as "
        f"fast, and {sum(ratios < 1)} are slower. The [chart](timings.png) sorts them, the worst "
        f"first. The suites {', '.join(_OWN_VARIANTS)} compare spdjax with its own variants or "
        "with JAX, and are not counted."
    )
    table = "\n".join([_HEADER, "|---" * 8 + "|", *lines])
    page = folder / "timings.md"
    page.write_text("\n\n".join(["# Timings", *sorted(machines), tally, table]) + "\n", "utf-8")
    return page


def _chart(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(12, 1 + 0.16 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ratios = list(map(_ratio, rows))
    colours = [
        "#2a7f62" if ratio >= 2 else "#d9a441" if ratio >= 1 else "#c0392b" for ratio in ratios
    ]
    axes.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.set_yticks(range(len(rows)), [row.work.replace("`", "") for row in rows], fontsize=7)
    axes.set(xscale="log", xlabel="the peer's time over spdjax's", ylim=(len(rows), -1))
    axes.axvline(2, color="grey", linestyle=":")
    figure.savefig(path, dpi=100)


def _machine() -> str:
    versions = {d.name: d.version for d in metadata.distributions() if d.name in _PACKAGES}
    return (
        f"Device: {devices.current().device_kind}. {os.cpu_count()} {platform.machine()} cores, "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))
        + "."
    )


def _ratio(row: Row) -> float:
    return row.peer_seconds / row.seconds


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"
