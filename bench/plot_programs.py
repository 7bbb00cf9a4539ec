"""Draws docs/performance.svg from the figures that `bench_programs.py --json` writes."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    results = json.loads(options.figures.read_text())
    results.sort(key=lambda result: result["steady_ms"][1] / result["steady_ms"][0])

    plt.rcParams.update({"svg.fonttype": "none", "font.size": 8})
    figure, panels = plt.subplots(1, 2, sharey=True, figsize=(8, 7.5), layout="constrained")
    titles = {"steady_ms": "Steady state", "first_ms": "Compile and first run"}
    for panel, (key, title) in zip(panels, titles.items(), strict=True):
        ratios = [result[key][1] / result[key][0] for result in results]
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
        panel.barh(
            [result["name"] for result in results], [r - 1 for r in ratios], left=1, color=colours
        )
        panel.set(xscale="log", title=title, xlabel="times as fast as XLA:CPU", ymargin=0.01)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.axvline(1, color="black", linewidth=0.8)
        panel.grid(axis="x", alpha=0.3)
    figure.savefig(options.picture, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
