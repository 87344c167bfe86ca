"""Running a study until its questions are decided: further fits, and only for the learners that need them."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from statistics import mean

from evolab.errors import InputError
from evolab.report.analysis import Analysis, Answer, analyse
from evolab.report.collect import collect
from evolab.report.markup import listing, plural
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.schema import table_of
from evolab.study.executors.jobs import Executor
from evolab.study.plan import parts_of
from evolab.study.progress import say
from evolab.study.protocols.kinds import ROUNDS
from evolab.study.runner import OUT_OF_TIME, Run
from evolab.study.trial import Task

UNITS = {"s": 1, "m": 60, "h": 3600}
SLOWER = 1.15  # than the trials' own times suggest: workers idle at the end of a step

Rounds = dict[tuple[str, str], int]
"""The repeats, seeds or draws by protocol table and learner."""


@dataclass(frozen=True)
class OpenQuestion:
    """A comparison that further fits may decide."""

    table: str
    a: str
    b: str
    rounds: int  # that both sides have
    wanted: int

    def __str__(self) -> str:
        return f"{self.a} against {self.b}"


def parse_budget(budget: str | float) -> float:
    """Seconds, from "90s", "5m", "1.5h" or a number of seconds."""
    match = re.fullmatch(r"(\d+\.?\d*) *(s|sec|seconds?|m|min|minutes?|h|hours?)?", str(budget).strip().lower())
    if not match:
        raise InputError(f"Cannot read the budget {budget!r}. Write it as 90s, 5m or 1h.")
    seconds = float(match[1]) * UNITS[(match[2] or "s")[0]]
    if seconds < 15:
        raise InputError(
            f"A budget of {seconds:g} s is too short to load the libraries and train. Give at least 15s, or say 5m."
        )
    return seconds


def run_until_decided(run: Run, executor: Executor, deadline: float) -> tuple[Run, list[str]]:
    """Extend a completed run step by step, until no question is open or `deadline` (by time.monotonic) is near.

    Returns the extended run, whose file says how far each learner got, and the comparisons that the time cut short.
    """
    while run.trials:
        questions = open_questions(run)
        if not questions:
            break
        wanted: Rounds = {}
        for question in questions:
            wanted = _raised(wanted, question, question.wanted)
        try:
            planned = _extended(run, wanted)
        except InputError as error:  # a limit on the study's size
            say(f"No further fits are added. {error}")
            break
        step = _affordable(run, planned, questions, (deadline - time.monotonic()) * executor.slots / SLOWER)
        if not step:
            return run, list(dict.fromkeys(map(str, questions)))
        further = planned if step == wanted else _extended(run, step)
        say(f"More fits may change the verdict of {plural(len(questions), 'comparison')}. {_described(run, step)}")
        further.complete(executor, deadline)
        if OUT_OF_TIME in further.failures.values():
            return run, list(dict.fromkeys(map(str, questions)))
        run = further
    return run, []


def why_it_stopped(run: Run, cut_short: list[str]) -> str:
    """A sentence on the end of `run_until_decided`."""
    if cut_short:
        return f"The budget ended while more fits could still have changed {listing(cut_short)}."
    analysis, reasons = analyse(collect(run)), Counter[str]()
    for row in _comparisons(analysis):
        if row.comparison is None or analysis.foregone(row):
            continue
        if row.comparison.verdict != "undecided":
            reasons["decided"] += 1
        elif _is_imported(run, row):
            reasons["of imported predictions, which evolab cannot fit"] += 1
        elif analysis.outlook(row).exhausted:
            reasons[f"at the most {ROUNDS[run.protocols[row.protocol].kind]} that evolab adds on this data"] += 1
        else:
            reasons["in need of more images rather than more fits"] += 1
    if reasons.keys() <= {"decided"}:
        return "No comparison is left undecided."
    counts = (f"{count} {'is' if count == 1 else 'are'} {reason}" for reason, count in reasons.items())
    return f"No further fits are added. Of the comparisons, {listing(counts)}."


def open_questions(run: Run) -> list[OpenQuestion]:
    """The most urgent first: the primary question, then the undecided ones, then those likeliest to get a verdict."""
    analysis, ranked = analyse(collect(run)), []
    for row in _comparisons(analysis):
        if row.comparison is None or _is_imported(run, row) or analysis.foregone(row):
            continue
        forecast = analysis.outlook(row)
        if forecast.open:
            question = OpenQuestion(table_of(row.protocol), row.a, row.b, forecast.rounds, forecast.next_rounds)
            ranked.append(((row.primary, row.comparison.verdict == "undecided", forecast.best_chance), question))
    return [question for _, question in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _comparisons(analysis: Analysis) -> list[Answer]:
    return analysis.rows + analysis.equal_cost_rows


def _is_imported(run: Run, row: Answer) -> bool:
    return any(part.kind == IMPORTED for name in (row.a, row.b) for part in run.specs[name].walk())


def _affordable(run: Run, planned: Run, questions: list[OpenQuestion], seconds: float) -> Rounds:
    """For each question in turn, as many of its wanted rounds as still fit into `seconds` of the workers' time.

    `planned` is `run` with all the wanted rounds.
    """
    times: dict[str, list[float]] = {}
    for key, trial in run.trials.items():
        times.setdefault(run.plan.owners[key], []).append(trial.seconds)
    usual = {owner: mean(own) for owner, own in times.items()}

    def cost(step: Rounds) -> float:
        parts: dict[str, Task] = {}
        for (table, name), rounds in step.items():
            for protocol in run.file.study.points_of(table):
                splits = rounds * planned.protocols[protocol].splits_a_round
                runs = planned.plan.runs[protocol].get(name, [])[:splits]  # only the largest size has a sweep's points
                parts |= {part.key: part for replicas in runs for task in replicas for part in parts_of(task)}
        missing = parts.keys() - planned.trials.keys()
        return sum(usual.get(planned.plan.owners[key], 0.0) * (1 + parts[key].to_come) for key in missing)

    step: Rounds = {}
    for question in questions:
        steps = (_raised(step, question, rounds) for rounds in range(question.wanted, question.rounds, -1))
        step = next((raised for raised in steps if cost(raised) <= seconds), step)
    return step


def _raised(step: Rounds, question: OpenQuestion, rounds: int) -> Rounds:
    sides = [(question.table, question.a), (question.table, question.b)]
    return step | {side: max(rounds, step.get(side, 0)) for side in sides}


def _extended(run: Run, step: Rounds) -> Run:
    file = run.file
    for table in dict.fromkeys(table for table, _ in step):
        known = file.study.protocols[table].extended
        raised = {name: max(rounds, known.get(name, 0)) for (own, name), rounds in step.items() if own == table}
        file = file.extended(table, known | raised)
    further = Run(file, run.inputs, run.device)
    further.failures |= run.failures
    return further


def _described(run: Run, step: Rounds) -> str:
    names: dict[str, list[str]] = {}
    for (table, name), rounds in step.items():
        word = ROUNDS[run.protocols[run.file.study.points_of(table)[0]].kind]
        names.setdefault(f"{rounds} {word}", []).append(name)
    return "Going on to " + "; ".join(f"{count} for {', '.join(own)}" for count, own in names.items()) + "."
