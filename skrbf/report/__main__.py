"""Repeat the experiments of the thesis that skrbf implements, beside its published figures."""

import argparse
import importlib.util
from pathlib import Path

from . import run_report


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m skrbf.report", description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="random splits and starts (100)")
    parser.add_argument("--seed", type=int, default=0, help="seeds the splits and starts (0)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--plot", type=Path, metavar="DIR", help="draw the figures into DIR")
    options = parser.parse_args(arguments)
    if options.runs < 1 or options.seed < 0:
        parser.error("--runs must be at least 1, and --seed at least 0")
    if options.plot:  # fail before the experiments, not after them
        if not importlib.util.find_spec("matplotlib"):
            parser.error("--plot needs matplotlib: install skrbf's 'plot' extra")
        try:
            options.plot.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"--plot needs a folder: {error}")

    report = run_report(runs=options.runs, seed=options.seed)
    print(report.to_json() if options.json else report)
    if options.plot:
        from ._figures import draw_figures

        draw_figures(options.plot, options.seed)


if __name__ == "__main__":
    main()
