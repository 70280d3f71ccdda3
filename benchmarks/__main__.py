"""Run a suite of cases, each contender in its own process, and print a Markdown table."""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import time
import warnings
from collections import defaultdict
from contextlib import ExitStack
from statistics import fmean, geometric_mean, median
from subprocess import PIPE

from . import data

SUITES = [
    "knn",
    "search",
    "kmeans",
    "codebooks",
    "choose_k",
    "rbf",
    "business",
    "scale",
    "corners",
    "encoder",
]
_REPEAT_SECONDS = 0.5
_LONG_SECONDS = 2


def best_time(job, repeat_seconds):
    """Return a job's result and its best time. Only a long job is timed on its first run."""
    start = time.perf_counter()
    result = job()
    best = spent = time.perf_counter() - start
    n_runs = 1
    if getattr(job, "once", False):
        return result, best
    while best < _LONG_SECONDS and n_runs < 300:
        if n_runs > 1 and spent > max(repeat_seconds, min(20 * best, 4 * repeat_seconds)):
            break
        start = time.perf_counter()
        result = job()
        elapsed = time.perf_counter() - start
        best, spent = min(best, elapsed), elapsed + spent * (n_runs > 1)
        n_runs += 1
    return result, best


def warm_up():
    """Compile the kernels. `benchmarks.startup` times that apart."""
    from scipy.sparse import csr_array

    import skrbf

    X, y = data.normal(6000, 3)
    for rows in (X, X.repeat(6, axis=1), csr_array(X)):
        skrbf.KNNClassifier().fit(rows, y).predict(rows)
        skrbf.KNNClassifier(metric="cosine").fit(rows, y).kneighbors(rows)
        skrbf.KNNRegressor().fit(rows, y).predict(rows)
        skrbf.NearestNeighbors().fit(rows).radius_neighbors(rows, 0.1)
        skrbf.HierKMeans().fit(rows)
        skrbf.HierKMeans(metric="cosine").fit(rows)
    repeats = X.round().repeat(20, axis=1)
    skrbf.KNNTransformer().fit_transform(repeats)
    wide = csr_array(X[:500].repeat(400, axis=1))
    skrbf.HierKMeans().fit(wide).partial_fit(wide[:50]).predict(wide)
    skrbf.NearestNeighbors(metric="cosine").fit(wide).radius_neighbors(wide, 0.1)
    skrbf.MixedEncoder().fit_transform(X)
    skrbf.RBFNetClassifier(8).fit(X, y)


def work(cases, contender, repeat_seconds):
    warnings.simplefilter("ignore")
    if contender.startswith("skrbf"):
        warm_up()
    for line in sys.stdin:
        job, judge = cases[int(line)].prepare(contender)
        result, seconds = best_time(job, repeat_seconds)
        print("\nRESULT", json.dumps([seconds, judge(result)]), flush=True)
        del job, judge, result


def take_turns(cases, pythons):
    """Return each case's results. A shared machine's speed drifts, so contenders alternate."""
    environment, workers, results = fastest_environment(), {}, []
    arguments = ["-m", "benchmarks", *sys.argv[1:], "--worker"]
    with ExitStack() as stack:
        for index, case in enumerate(cases):
            results.append({})
            for contender in case.contenders:
                if contender not in workers:
                    command = [pythons.get(contender, sys.executable), *arguments, contender]
                    workers[contender] = stack.enter_context(
                        subprocess.Popen(
                            command, env=environment, text=True, stdin=PIPE, stdout=PIPE
                        )
                    )
                worker = workers[contender]
                print(index, file=worker.stdin, flush=True)
                line = next((line for line in worker.stdout if line.startswith("RESULT")), None)
                if line is None:
                    sys.exit(f"{contender} failed on {case.name}.")
                results[-1][contender] = json.loads(line.removeprefix("RESULT"))
    return results


def show_time(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def show_result(seconds, quality):
    if isinstance(quality, list):
        quality = ", ".join(f"{value:.4g}" for value in quality)
    if isinstance(quality, float):
        quality = f"{quality:.4g}"
    return show_time(seconds) + (f" ({quality})" if quality else "")


def show_totals(rows, names):
    """Where qualities are lists of numbers, add up the times and average those."""
    cells = []
    for name in names:
        times, qualities = zip(*(results[name] for _, results in rows), strict=True)
        cells.append(show_result(sum(times), list(map(fmean, zip(*qualities, strict=True)))))
    print(f"| **total (mean)** | {' | '.join(cells)} | |")


def show_losses(rows, names):
    """Summarise losses and times as ratios to the rival's, for each part and for all."""
    (rival,) = rows[0][0].rivals
    print(f"\n| against {rival} | part | mean loss | median | worst | won | speed |\n{'|---' * 7}|")
    for name in (name for name in names if name != rival):
        for part in [*sorted({case.part for case, _ in rows})] * (name == "skrbf") + ["all"]:
            pairs = [(r[name], r[rival]) for case, r in rows if part in (case.part, "all")]
            losses = [ours[1] / theirs[1] for ours, theirs in pairs]
            speed = geometric_mean(theirs[0] / ours[0] for ours, theirs in pairs)
            print(
                f"| {name} | {part} | {geometric_mean(losses):.3f} | {median(losses):.3f} "
                f"| {max(losses):.3f} | {sum(loss < 1 for loss in losses)} of {len(losses)} "
                f"| {speed:.1f}x |"
            )


def show_group(title, rows):
    names = list(dict.fromkeys(name for _, results in rows for name in results))
    print(f"\n### {title}\n\n| case | {' | '.join(names)} | speed-up |")
    print("|---" * (len(names) + 2) + "|")
    ratios = []
    for case, results in rows:
        cells = {name: show_result(*result) for name, result in results.items()}
        peers = [results[name][0] for name in case.rivals or case.contenders[1:]]
        ratios += [min(peers) / results["skrbf"][0]] if peers else []
        speedup = f"{ratios[-1]:.2f}x" if peers else ""
        name = case.name + " (held out)" * (case.part == "held out")
        print(f"| {name} | {' | '.join(cells.get(n, '') for n in names)} | {speedup} |")
    if isinstance(rows[0][1]["skrbf"][1], list):
        show_totals(rows, names)
    if rows[0][0].part:
        show_losses(rows, names)
    elif len(ratios) > 1:
        print(f"\nGeometric mean {geometric_mean(ratios):.2f}x, lowest {min(ratios):.2f}x.")


def fastest_environment():
    """Return an environment in which every copy of OpenBLAS uses its best code for this CPU.

    Two variables can hold it to an older CPU. The old copy in faiss does that by itself on CPUs
    that it does not know, so it is told what NumPy's copy finds.
    """
    slowing = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {key: value for key, value in os.environ.items() if key not in slowing}
    command = [sys.executable, "-m", "threadpoolctl", "-i", "numpy"]
    pools = json.loads(subprocess.check_output(command, env=environment))
    found = [pool["architecture"] for pool in pools if pool["internal_api"] == "openblas"]
    return environment | ({"OPENBLAS_CORETYPE": found[0]} if found else {})


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--only", default="", help="a regular expression for 'group: case'")
    parser.add_argument(
        "--python",
        nargs=2,
        action="append",
        default=[],
        metavar=("CONTENDER", "PATH"),
        help="another interpreter, for a peer that has no build for this one",
    )
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    suite = importlib.import_module(f"benchmarks.{args.suite}")
    cases = [case for case in suite.cases() if re.search(args.only, f"{case.group}: {case.name}")]
    if args.worker:
        return work(cases, args.worker, getattr(suite, "REPEAT_SECONDS", _REPEAT_SECONDS))

    groups = defaultdict(list)
    for case, result in zip(cases, take_turns(cases, dict(args.python)), strict=True):
        groups[case.group].append((case, result))
    for title, rows in groups.items():
        show_group(title, rows)


if __name__ == "__main__":
    main()
