"""The sweep's table and plots."""

from pathlib import Path

from experiments.hashing.sweep import METHODS, RECALL_AT

# method -> bits -> distance -> metric -> value
Results = dict[str, dict[str, dict[str, dict[str, float]]]]


def titles(k: int) -> dict[str, str]:
    return {
        "mAP": f"mAP of the {k} nearest neighbours",
        "recall": f"Fraction of the true {RECALL_AT} in the top {RECALL_AT}",
    }


def curves(results: Results, metric: str) -> dict[tuple[str, str], dict[int, float]]:
    """The metric against bits, for each method and distance that has results."""
    return {
        (name, distance): dict(sorted(points.items()))
        for name, method in METHODS.items()
        for distance in method.distances
        if (points := {int(b): s[distance][metric] for b, s in results.get(name, {}).items() if s})
    }


def tables(results: Results, k: int) -> str:
    """One Markdown table for each metric."""
    lengths, lines = _lengths(results), []
    for metric, title in titles(k).items():
        rows = [["Method", "Distance", *(f"{bits} bits" for bits in lengths)]]
        for label, points in curves(results, metric).items():
            rows.append([*label, *(f"{points[b]:.3f}" if b in points else "–" for b in lengths)])
        rows.insert(1, ["-" * 10] * len(rows[0]))
        lines += [title, "", *(f"| {' | '.join(f'{c:10}' for c in row)} |" for row in rows), ""]
    return "\n".join(lines)


def plot(results: Results, k: int, title: str, path: Path) -> None:
    """Both metrics against code length, with binary codes beside quantisers on one scale."""
    from matplotlib.figure import Figure

    figure = Figure((10, 7), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    for panels, (metric, label) in zip(grid, titles(k).items(), strict=True):
        for (name, distance), points in curves(results, metric).items():
            distances, place = list(METHODS[name].distances), list(METHODS).index(name)
            first = distance == distances[0]
            panels[int("symmetric" in distances)].plot(
                list(points),
                list(points.values()),
                color=f"C{place % 7}",
                linestyle="-" if first else "--",
                marker="osD^v<>"[place % 7],
                markersize=4,
                label=f"{name}, {distance}" if len(distances) > 1 else name,
            )
        panels[0].set(ylabel=label, ylim=(0, 1))
    for panel in grid.flat:
        panel.set_xscale("log", base=2)
        panel.set_xticks(_lengths(results), map(str, _lengths(results)))
        panel.grid(alpha=0.3)
    for top, bottom, family in zip(*grid, ("Binary codes", "Quantisers"), strict=True):
        top.set_title(family)
        bottom.set_xlabel("Bits")
        if top.lines:
            handles = top.get_legend_handles_labels()
            bottom.legend(*handles, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.17))
    figure.savefig(path, dpi=100)


def _lengths(results: Results) -> list[int]:
    return sorted({int(bits) for runs in results.values() for bits in runs})
