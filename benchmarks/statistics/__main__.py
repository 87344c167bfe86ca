"""`python -m benchmarks.statistics` prints the tables of docs/statistics.md. It exits with 1 if a target is missed."""

import argparse
import sys
from collections import Counter
from itertools import groupby

import numpy as np
from joblib import Parallel, delayed

from benchmarks.statistics.advice import followed
from benchmarks.statistics.cases import REPORTED, TUNING
from benchmarks.statistics.rates import FIRST_VERDICT, UNTIL_DECIDED, Row, rows_of
from benchmarks.statistics.studies import Case
from evolab.stats.metrics import METRICS

WIDTH, COVERAGE, FALSE_ALARMS = 1.25, 0.93, 0.05
ADVISED = {"folds": 12, "seeds": 60, "draws": 60}  # studies whose advice is followed; folds are fitted anew for it
PROTOCOLS = {"folds": "5 folds × {}", "seeds": "{} seeds", "draws": "{} draws"}


def misses(row: Row) -> bool:
    """By more than two standard errors of the simulation."""
    error = 2 * np.sqrt(FALSE_ALARMS * (1 - FALSE_ALARMS) / row.case.count)
    return row.coverage < COVERAGE - error or (row.false_alarms or 0) > FALSE_ALARMS + error


def print_table(header: list[str], lines: list[list[str]], left: int) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * left}{'--:|' * (len(header) - left)}")
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def grouped(rows: list[Row], by_pair: bool) -> list[tuple[list[str], list[Row]]]:
    """Each line's names and rows. A line holds all pairs and datasets of a case, unless `by_pair`."""

    def names(row: Row) -> list[str]:
        rounds = row.rounds if isinstance(row.rounds, int) else row.case.rounds[0]
        learners = "CNN, forest" if row.case.lineup == "evolab" else "classical"
        if by_pair:
            learners = f"{row.case.population.data}: {' − '.join(row.pair)}"
        return [row.case.name, learners, PROTOCOLS[row.case.scheme].format(rounds)]

    order = {key: place for place, key in reversed(list(enumerate(tuple(names(row)) for row in rows)))}
    return [(key, list(own)) for key, own in groupby(sorted(rows, key=lambda row: order[*names(row)]), names)]


def worst(rows: list[Row]) -> list[str]:
    alarms = [row.false_alarms for row in rows if row.false_alarms is not None]
    return [f"{min(row.coverage for row in rows):.1%}", f"{max(alarms):.1%}" if alarms else ""]


def print_intervals(rows: list[Row], by_pair: bool) -> None:
    lines = [[*key, f"{np.median([row.width for row in own]):.2f}", *worst(own)] for key, own in grouped(rows, by_pair)]
    print_table(["Data", "Learners", "Protocol", "Width", "Coverage", "False alarms"], lines, left=3)


def print_stopping(rows: list[Row], by_pair: bool) -> None:
    lines = []
    for key, own in grouped([row for row in rows if row.rounds == UNTIL_DECIDED], by_pair):
        same = [row for row in rows if any((row.case, row.pair) == (each.case, each.pair) for each in own)]
        first = [row for row in same if row.rounds == row.case.rounds[0]]
        decided = [f"{np.mean([row.decided for row in part]):.0%}" for part in (first, own)]
        lines.append([*key, *decided, *worst(own), worst([row for row in same if row.rounds == FIRST_VERDICT])[1]])
    header = ["Data", "Learners", "Start", "Decided at the start", "At the end", "Coverage", "False alarms"]
    print_table([*header, "If any verdict stopped it"], lines, left=3)


def advice_line(case: Case, metric: str) -> list[str]:
    tried = Counter(followed(case, metric, ADVISED[case.scheme]))
    cells = [f"{tried[kind, True]} of {tried[kind, True] + tried[kind, False]}" for kind in ("fits", "images")]
    protocol = PROTOCOLS[case.scheme].format(case.rounds[0])
    return [f"{case.population.data}, {case.name}", protocol, *cells, str(tried["images", None])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the cases on which the recipe was chosen")
    parser.add_argument("--pairs", action="store_true", help="print a line for each dataset and pair of learners")
    parser.add_argument("--metric", choices=METRICS, help="instead of accuracy, or balanced accuracy where imbalanced")
    parser.add_argument("--no-advice", action="store_true", help="skip the table that follows the advice")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    cases = [(case, options.metric or case.population.metric) for case in (TUNING if options.tuning else REPORTED)]
    parallel = Parallel(options.jobs)
    found = parallel(delayed(rows_of)(*each) for each in cases)
    rows = [row for own, _ in found for row in own]
    plain = [row for row in rows if isinstance(row.rounds, int)]
    print_intervals(plain, options.pairs)
    width = np.median([row.width for row in plain])
    print(f"\nOver {len(plain)} rows, the median width is {width:.2f}", end=" ")
    print(f"and the median coverage {np.median([row.coverage for row in plain]):.1%}.")
    print(f"The interval of a single score covers at least {min(covered for _, covered in found):.1%}.")
    print_stopping(rows, options.pairs)
    missed = [row for row in rows if row.rounds != FIRST_VERDICT and misses(row)]
    for row in missed:
        print(f"Missed: {row}")
    if not options.no_advice:
        extensible = [(case, metric) for case, metric in cases if case.rounds[-1] > 10]
        lines = parallel(delayed(advice_line)(*each) for each in extensible)
        print_table(["Data", "Start", "More fits decided", "More images decided", "Too many images to try"], lines, 2)
    sys.exit(bool(missed or width > WIDTH))


if __name__ == "__main__":
    main()
