"""The front door: from a study's name to its written report."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from evolab.deciding import parse_budget, run_until_decided, why_it_stopped
from evolab.devices import DEVICES, resolve_device
from evolab.errors import InputError, unknown
from evolab.report.folder.contents import report_files
from evolab.report.folder.placement import destination, sparing
from evolab.report.folder.replaced import announce
from evolab.report.folder.writing import retire_incomplete, write_report
from evolab.report.view import Report
from evolab.study.definition.options import Options, data_name, id_list, override_list
from evolab.study.definition.resolving import resolve_specs
from evolab.study.definition.study_file import StudyFile, read_study
from evolab.study.executors.cluster import Cluster
from evolab.study.executors.jobs import Executor
from evolab.study.executors.pool import Pool
from evolab.study.executors.scheduling import require_workers
from evolab.study.identity.sources import plugin_paths
from evolab.study.inputs import Inputs, load_inputs
from evolab.study.limits import check_size
from evolab.study.progress import say
from evolab.study.runner import Run

DEFAULT_BUDGET = "10m"
REPORT_SECONDS = 3  # of a budget, kept for writing the report


def run(
    study: str | Path,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    only: Sequence[str] | str = (),
    set: Mapping[str, Any] | Sequence[str] = (),
    seed: int | None = None,
    quick: bool = False,
    confirm: bool = False,
    until_decided: bool = False,
    budget: str | float | None = None,
    device: str = "auto",
    jobs: int | None = None,
    ray: str | None = None,
    force: bool = False,
) -> Report:
    """Run a study and write its report. Trials that are in the store already are not run again.

    Parameters:
        study: The name of a study, as `evolab list` shows it, or the path of its TOML file.
        data (default None): Run on this data instead of the study's own, given as a path or the name of a dataset.
        out (default None): The report's folder. None chooses one under reports/.
        only (default ()): Run only the learners with these ids, given as a list or with commas between them.
        set (default ()): Changes to the study, such as {"learners.mlp.steps": 500} or ["threads=2"].
        seed (default None): The seed of all splits and fits. None keeps the study's own.
        quick (default False): Apply the study's `[quick]` table, which reduces its size.
        confirm (default False): Answer the primary question on the sealed hold-out.
        until_decided (default False): Add repeats, seeds or draws for as long as they may decide a question.
        budget (default None): With `until_decided`, how long the whole run may take, such as "90s", "1h" or a number
            of seconds. None means ten minutes.
        device (default 'auto'): Where networks and searches run: "auto", "cpu", "cuda" or "mps".
        jobs (default None): How many trials run at once. None runs as many as the cores and the memory allow.
        ray (default None): Run the trials on a Ray cluster: "local", "auto" or "HOST:PORT".
        force (default False): Replace whatever is in the report's folder.

    Returns:
        The `Report`, with its `folder`, `markdown` and `results`. A learner that failed is named in its `failures`.

    Raises:
        InputError: The study, the data or an option cannot be used.
    """
    deadline = time.monotonic() + further_seconds(until_decided, budget, confirm) - REPORT_SECONDS
    options = Options(
        None if data is None else data_name(data), id_list(only), override_list(set), seed, quick, confirm
    )
    file, out = read_study(study, options), Path(out) if out else None
    inputs, plugins = _checked_inputs(file, out, device, jobs, ray, force)
    executor: Executor
    if ray:
        executor = cluster = Cluster(ray, inputs.trial_data, file.study.threads, device, jobs, plugins)
        device = cluster.device
    else:
        device = resolve_device(device)
        executor = local_pool(file, inputs, device, jobs)
    with closing(executor):
        planned = Run(file, inputs, device)
        say(f"{file.name}: {planned.summary()}")
        planned.complete(executor)
        if until_decided:
            planned, cut_short = run_until_decided(planned, executor, deadline)
            say(why_it_stopped(planned, cut_short))
    folder = _destination(file, inputs, out, force)  # another study may have written there meanwhile
    return publish(planned, final_folder(planned, folder, force), force)


def further_seconds(until_decided: bool, budget: str | float | None, confirm: bool) -> float:
    """The budget of a run that goes on until its questions are decided. Options that clash raise `InputError`."""
    if budget is not None and not until_decided:
        raise InputError("--budget limits the further fits of --until-decided. Add that option, or leave --budget out.")
    if confirm and until_decided:
        raise InputError("The sealed hold-out is evaluated once, so --confirm cannot run --until-decided.")
    return parse_budget(DEFAULT_BUDGET if budget is None else budget)


def dry_run(file: StudyFile, out: Path | None, device: str, jobs: int | None, ray: str | None, force: bool) -> Run:
    """The study's trials, after all checks that `run` makes before it trains. No cluster is contacted."""
    inputs, _ = _checked_inputs(file, out, device, jobs, ray, force)
    planned = _checked_run(file, inputs, resolve_device(device))
    planned.read_imported()
    return planned


def _checked_inputs(
    file: StudyFile, out: Path | None, device: str, jobs: int | None, ray: str | None, force: bool
) -> tuple[Inputs, list[Path]]:
    """The study's data and the paths of its plug-ins, if the machine and the report's folder can be used."""
    check_machine(device, jobs, ray)
    check_size(file.study)
    plugins = plugin_paths(resolve_specs(file).values())
    inputs = load_inputs(file)
    _destination(file, inputs, out, force)
    return inputs, plugins


def _destination(file: StudyFile, inputs: Inputs, out: Path | None, force: bool) -> Path:
    return destination(file, inputs.dataset.name if inputs.stands_in_for else None, out, force)


def planned_run(study: str | Path, options: Options, device: str) -> Run:
    """A study's trials, with the learners checked and nothing trained."""
    file = read_study(study, options)
    return _checked_run(file, load_inputs(file), resolve_device(device))


def _checked_run(file: StudyFile, inputs: Inputs, device: str) -> Run:
    planned = Run(file, inputs, device)
    with closing(local_pool(file, planned.inputs, device, 1)) as pool:
        planned.check_learners(pool)
    return planned


def final_folder(finished: Run, folder: Path, force: bool, left_out: Sequence[str] = ()) -> Path:
    """`folder`, or one beside it if this run lacks learners that the report in `folder` has."""
    if not finished.trials and all(failure.not_run for failure in finished.failures.values()):
        raise InputError(f"No learner could be run. {next(iter(finished.failures.values())).cause}")
    runs = finished.plan.runs
    failed = dict.fromkeys(name for protocol in runs for name in runs[protocol] if finished.failure_of(protocol, name))
    return folder if force else sparing(folder, failed, left_out)


def publish(finished: Run, folder: Path, force: bool) -> Report:
    """Write the report of a finished run into `folder`."""
    kept = write_report(folder, report_files(finished), force)
    if kept:
        announce(kept, folder)
    retire_incomplete(folder)
    return Report(folder)


def local_pool(file: StudyFile, inputs: Inputs, device: str, jobs: int | None) -> Pool:
    """The workers that run a study's trials on this machine."""
    file.make_plugins_importable()
    return Pool(inputs.trial_data, inputs.dataset.file, file.study.threads, device, jobs)


def check_machine(device: str, jobs: int | None, ray: str | None = None) -> None:
    """Raise `InputError` unless trials can run with this device and number of jobs."""
    require_workers()
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs must be at least 1, not {jobs}.")
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    if not ray:
        resolve_device(device)
