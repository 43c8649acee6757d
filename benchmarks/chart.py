"""Turn the figures of `compare.py --json FILE` into a Markdown table and a chart.

chart.py FILE CHART.svg
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from compare import fastest_peer, speed_up


def table(results):
    yield "| Workload | samediff, µs | Fastest peer | Its µs | Speed-up |"
    yield "|---|--:|---|--:|--:|"
    for workload, rows in results.items():
        own, peer = rows["samediff"]["call"], fastest_peer(rows)
        cells = [workload, f"{1e6 * own:,.1f}", peer, f"{1e6 * rows[peer]['call']:,.1f}"]
        cells.append(f"{speed_up(rows):.1f}x")
        yield f"| {' | '.join(cells)} |"


def draw(results, path):
    ratios = dict(sorted(((w, speed_up(rows)) for w, rows in results.items()), key=lambda x: x[1]))
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 0.25 * len(ratios) + 0.8), layout="constrained")
    bars = axes.barh(list(ratios), [r - 1 for r in ratios.values()], left=1, color="#3572a5")
    axes.bar_label(bars, [f"{r:.1f}x" for r in ratios.values()], padding=3)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", ymargin=0.01)
    axes.set_xticks([1, 2, 3, 5, 10, 20, 50], ["1", "2", "3", "5", "10", "20", "50"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    figures = json.loads(Path(sys.argv[1]).read_text())
    print("\n".join(table(figures)))
    draw(figures, sys.argv[2])
