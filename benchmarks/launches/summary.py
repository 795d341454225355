"""Wavesmith's figures over LLVM's, by suite: as lines of text, and as a plot."""

from collections.abc import Collection
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.launches.measuring import Figures

Pairs = dict[str, list[Figures]]  # LLVM's and then Wavesmith's, by the name of the launch
_MEASURES = {"instructions": "Executed instructions", "cycles": "Modelled cycles", "vgprs": "VGPRs"}


def by_suite(pairs: Pairs) -> dict[str, Pairs]:
    suites: dict[str, Pairs] = {}
    for name, pair in pairs.items():
        suites.setdefault(name.partition("/")[0], {})[name] = pair
    return suites


def _ratios(pairs: Pairs, measure: str) -> dict[str, float]:
    return {name: getattr(b, measure) / getattr(a, measure) for name, (a, b) in pairs.items()}


def summarise(groups: dict[str, Pairs], unnamed: Collection[str] = ()) -> list[str]:
    """The worst launch is named, unless it is among `unnamed`."""
    lines = []
    for title, chosen in groups.items():
        more_scratch = sum(ours.scratch > theirs.scratch for theirs, ours in chosen.values())
        lines.append(f"{title}, {len(chosen)} launches, more scratch in {more_scratch}")
        for measure in [*_MEASURES, "code_bytes"] if chosen else []:
            ratios = _ratios(chosen, measure)
            worst = max(ratios, key=ratios.__getitem__)
            lines.append(
                f"  {measure:13}{geometric_mean(ratios.values()):.3f}, "
                f"median {median(ratios.values()):.3f}, at worst {ratios[worst]:.3f}"
                + f" ({worst})"
                * (worst not in unnamed)
            )
    return lines


def plot(results: dict[str, Pairs], path: Path) -> None:
    """A row for each processor and suite, with a dot for each launch and a bar at their mean."""
    from matplotlib.figure import Figure

    rows = {
        f"{target} {suite}": chosen
        for target, pairs in results.items()
        for suite, chosen in by_suite(pairs).items()
    }
    figure = Figure((10, 1.2 + 0.3 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(_MEASURES), sharey=True)
    for panel, (measure, title) in zip(panels, _MEASURES.items(), strict=True):
        for row, chosen in enumerate(rows.values()):
            ratios = list(_ratios(chosen, measure).values())
            colours = ["tab:red" if ratio > 1 else "tab:blue" for ratio in ratios]
            panel.scatter(ratios, [row] * len(ratios), 18, colours, alpha=0.5, linewidths=0)
            panel.plot(geometric_mean(ratios), row, "k|", markersize=14, markeredgewidth=2)
        panel.axvline(1, color="grey", linewidth=0.8)
        panel.set_title(title)
    panels[0].set_yticks(range(len(rows)), rows)
    panels[0].invert_yaxis()
    figure.supxlabel("Wavesmith / llc-22 -O3. Below 1 is better; a bar is the geometric mean.")
    figure.savefig(path, dpi=100)
