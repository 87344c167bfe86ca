"""Commands that make or run studies."""

import re
import shlex
from collections import Counter
from pathlib import Path
from shutil import get_terminal_size
from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from evolab.cli import arguments as shared
from evolab.cli.output import check_free, show, write_csv, writing
from evolab.errors import InputError

if TYPE_CHECKING:
    from evolab.report.view import Report
    from evolab.study.runner import Run


def study(
    name: shared.StudyName,
    data: shared.OtherData = None,
    out: shared.Out = None,
    only: Annotated[str, Option(metavar="ID,ID", help="Run these learners alone.", show_default=False)] = "",
    changes: shared.Set = None,
    seed: shared.Seed = None,
    quick: shared.Quick = False,
    confirm: shared.Confirm = False,
    until_decided: Annotated[
        bool, Option("--until-decided", help="Add repeats, seeds or draws while they may decide a question.")
    ] = False,
    budget: Annotated[
        str | None, Option(metavar="TIME", help="When --until-decided stops, such as 90s or 1h. [default: 10m]")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study and count its trials; train nothing.")] = False,
    check: Annotated[bool, Option("--check", help="Exit 1 if the report is out of date; train nothing.")] = False,
    device: shared.Device = "auto",
    jobs: shared.Jobs = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS|local", help="Run the trials on a Ray cluster.")] = None,
    force: shared.Force = False,
) -> None:
    """Run a study and write its report."""
    from evolab import lab
    from evolab.study.definition.options import Options, id_list
    from evolab.study.definition.study_file import read_study

    options = Options(data, id_list(only), changes or [], seed, quick, confirm)
    if check:
        from evolab.cli.reviews import print_check
        from evolab.report.folder.placement import own_folder

        raise Exit(print_check(out or own_folder(read_study(name, options)), name, options))
    if dry_run:
        lab.further_seconds(until_decided, budget, confirm)
        planned = lab.dry_run(read_study(name, options), out, device, jobs, ray, force)
        _print_plan(planned)
        raise Exit(bool(planned.broken))
    asked: dict[str, Any] = {"data": data, "out": out, "only": only, "set": changes or [], "seed": seed, "quick": quick}
    asked |= {"confirm": confirm, "until_decided": until_decided, "budget": budget}
    report = lab.run(name, **asked, device=device, jobs=jobs, ray=ray, force=force)
    _print_report(report)
    raise Exit(not report.complete)


@shared.reads_data
def compare(
    path: shared.DataPath,
    learners: Annotated[str, Option(metavar="ID,ID", help="Instead of the default line-up.", show_default=False)] = "",
    a: Annotated[str | None, Option(metavar="LEARNER", help="Ask if this, such as 5xcnn or cnn+xgboost, ...")] = None,
    b: Annotated[str | None, Option(metavar="LEARNER", help="... beats this, with fair controls.")] = None,
    budget: Annotated[str, Option(metavar="TIME", help="How long it may take, such as 90s or 1h.")] = "5m",
    max_latency: Annotated[
        str | None, Option(metavar="TIME", help="Advise the best learner that predicts an image this fast, as 20ms.")
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="accuracy|balanced_accuracy",
            help="What to aim at and judge by. [default: balanced_accuracy if the classes are imbalanced]",
        ),
    ] = None,
    out: shared.Out = None,
    changes: shared.Set = None,
    seed: shared.Seed = None,
    device: shared.Device = "auto",
    jobs: shared.Jobs = None,
    force: shared.Force = False,
    **reading: Any,
) -> None:
    """Find the best learner for your data."""
    from evolab.autostudy import command

    report = command.compare(
        path,
        learners=learners,
        a=a,
        b=b,
        budget=budget,
        max_latency=max_latency,
        metric=metric,
        out=out,
        set=changes or [],
        seed=seed or 0,
        device=device,
        jobs=jobs,
        force=force,
        **reading,
    )
    _print_report(report)
    saved = str(report.folder / f"{report.results['study']}.toml")
    show(f"Run the same experiment again: {shlex.join(['evolab', 'study', saved, '--out', str(report.folder)])}")
    found = next(iter(report.results["protocols"].values()))
    advised = found["advised"] if found["beats_baseline"] else None
    if report.advice:
        show(report.advice.text)
        advised = report.advice.learner
    if advised:
        fit = ["evolab", "fit", path, "--study", saved, "--learner", advised, "--out", "model.evolab"]
        show(f"Take it home: {shlex.join(fit)}")
    elif found["advised"] and not report.advice:
        show("No model is worth taking home yet, since the best is not shown to beat guessing. More images may help.")
    raise Exit(not report.complete)


def new(
    name: Annotated[str, Argument(help="Writes studies/NAME.toml; a name that ends in .toml is the path itself.")],
    data: Annotated[str, Option(metavar="NAME|PATH", help="The study's data.")] = "fashion_sample",
    force: shared.Force = False,
) -> None:
    """Write a commented study file to start from."""
    import tomli_w

    if not name.endswith(".toml") and not re.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"Use letters, digits, _ and - in a study's name, not {name!r}.")
    path = Path(name) if name.endswith(".toml") else Path("studies", f"{name}.toml")
    check_free(path, force)
    template = Path(__file__).with_name("new_study.toml").read_text("utf-8")
    with writing(path, force) as scratch:
        scratch.write_text(template.replace('name = "fashion_sample"\n', tomli_w.dumps({"name": data})), "utf-8")
    show(f"Wrote {path}. Edit it, then run: evolab study {shlex.quote(name)}")


def splits(
    name: shared.StudyName,
    out: Annotated[Path | None, Option(metavar="FILE", help="The CSV to write. [default: print it]")] = None,
    data: shared.OtherData = None,
    changes: shared.Set = None,
    seed: shared.Seed = None,
    quick: shared.Quick = False,
    confirm: shared.Confirm = False,
    force: shared.Force = False,
) -> None:
    """Export a study's splits for your own training loop."""
    from evolab.lab import planned_run
    from evolab.study.definition.options import Options
    from evolab.study.external.exchange import split_rows

    check_free(out, force)
    run = planned_run(name, Options(data, [], changes or [], seed, quick, confirm), "cpu")
    write_csv(split_rows(run), out, force, "utf-8")


def _print_plan(run: "Run") -> None:
    total = Counter(run.plan.owners.values())
    cached = Counter(run.plan.owners[key] for key in run.cached)
    width = max(map(len, total))
    later = run.to_come()
    for learner, count in total.items():
        more = f", and about {later[learner]} more" if later[learner] else ""
        show(f"{learner:{width}}  {count:5} trials, {cached[learner]:5} cached{more}")
    show(f"{total.total()} trials, {cached.total()} cached, {total.total() - cached.total()} to run.")
    if later:
        show(f"About {later.total()} more trials will follow from the results of these.")


def _print_report(report: "Report") -> None:
    from evolab.report.advice import milliseconds
    from evolab.report.page.terminal import print_summary
    from evolab.report.sections.score_by_cost import PLOT

    print_summary(report.results)
    times = {name: own for protocol in report.latencies.values() for name, own in protocol.items()}
    if times:
        each = ", ".join(f"{name} {milliseconds(times[name])}" for name in sorted(times, key=times.__getitem__))
        show(f"\n{fill(f'Predicting one sample takes: {each}.', get_terminal_size().columns)}")
    show(f"\nReport: {report.folder / 'README.md'}")
    for path in report.results["plots"]:
        if path.endswith(f"/{PLOT}"):
            show(f"Score against cost: {report.folder / path}")
