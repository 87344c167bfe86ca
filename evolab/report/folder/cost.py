"""Times, memory and hardware: the only part of a report that varies between runs."""

import csv
import io
import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import mean, median

from evolab.errors import for_spreadsheet
from evolab.learners.result_tables import TRAINING
from evolab.machine import cores
from evolab.report.advice import milliseconds
from evolab.report.declared_tables import figures
from evolab.report.markup import code, plural, table
from evolab.study.plan import parts_of
from evolab.study.runner import Run
from evolab.study.trial import Task

LATENCIES = "cost-latency.csv"


def cost_files(run: Run) -> dict[str, bytes]:
    """cost.md and its CSV files. The times come from the stored trials, so a cached run gives the same bytes."""
    rows: list[list[object]] = []
    epochs: list[Sequence[object]] = []
    latencies: list[Sequence[object]] = []
    for protocol, learners in run.plan.runs.items():
        for name, runs in learners.items():
            if run.failure_of(protocol, name):
                continue
            splits = [{part.key: run.trials[part.key] for part in parts_of(replicas[0])} for replicas in runs]
            seconds = mean(sum(trial.seconds for trial in trials.values()) for trials in splits)
            peak = max(trial.peak_bytes for trials in splits for trial in trials.values())
            training = run.trials[runs[0][0].key].tables.get(TRAINING)
            timed = list(zip(figures(training, "epoch"), figures(training, "seconds"), strict=False))
            epochs += [(protocol, name, epoch, f"{took:.4g}") for epoch, took in timed]
            each = f"{mean(took for _, took in timed):.3g}" if timed else "–"
            features = mean(_extraction_seconds(run, replicas[0]) for replicas in runs)
            latency = median(run.trials[replicas[0].key].latency for replicas in runs)
            if latency:
                latencies.append((protocol, name, f"{latency:.4g}"))
            training_times = [_seconds(seconds + features), _seconds(features) if features else "–", each]
            prediction = milliseconds(latency) if latency else "–"
            rows.append([code(protocol), code(name), *training_times, prediction, f"{peak / 1e6:,.0f}"])
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "scikit-learn", "numpy"))
    total = sum(trial.seconds for trial in run.trials.values())
    trials, threads = plural(len(run.trials), "trial"), plural(run.file.study.threads, "thread")
    header = ["Protocol", "Learner", "Seconds a split", "Of those, on features", "Seconds an epoch"]
    header += ["Predicting one sample", "Worker's peak memory (MB)"]
    blocks = [
        "# Cost",
        f"{trials} took {total:,.0f} s in all, each on {threads} and the device `{run.device}`. "
        "A stored trial counts with the time that it first took, and a resumed one with its last stretch only.",
        table(header, rows, left=2),
        "A split's time covers training and predicting the test samples, and an ensemble's includes its members'. "
        "It counts extracting frozen features in full, although the study extracts them once and the total above "
        "leaves them out. Loading libraries and starting a GPU are not counted.",
        "The time to predict one sample includes its resizing and any backbone, but not reading its file. "
        f"[{LATENCIES}]({LATENCIES}) has it in seconds.",
        f"Written on {processor()}, with Python {platform.python_version()}, {libraries}.",
    ]
    files = {LATENCIES: csv_file([("protocol", "learner", "seconds"), *latencies])}
    if epochs:
        files["cost-epochs.csv"] = csv_file([("protocol", "learner", "epoch", "seconds"), *epochs])
        blocks.append("The time of each epoch on the first split is in [cost-epochs.csv](cost-epochs.csv).")
    return files | {"cost.md": ("\n\n".join(blocks) + "\n").encode()}


def read_latencies(folder: Path) -> dict[str, dict[str, float]]:
    """The seconds to predict one sample, by protocol and learner. An older report has none."""
    latencies: dict[str, dict[str, float]] = {}
    if (folder / LATENCIES).is_file():
        for row in csv.DictReader((folder / LATENCIES).read_text("utf-8").splitlines()):
            latencies.setdefault(row["protocol"], {})[row["learner"]] = float(row["seconds"])
    return latencies


def _extraction_seconds(run: Run, task: Task) -> float:
    """Members that share a backbone share its features too."""
    each = {key: seconds for part in parts_of(task) for key, seconds in run.trials[part.key].extraction.items()}
    return sum(each.values()) * (len(task.train) + len(task.test))


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g}" if seconds < 100 else f"{seconds:,.0f}"


def csv_file(rows: Iterable[Sequence[object]]) -> bytes:
    """The bytes of a CSV file, in which a plug-in's text stays text."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(for_spreadsheet, row) for row in rows)
    return buffer.getvalue().encode()


def processor() -> str:
    """This machine's processor and its usable cores."""
    info = Path("/proc/cpuinfo")
    models = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return f"{models[0].partition(': ')[2]} ({plural(cores(), 'core')})" if models else platform.machine()
