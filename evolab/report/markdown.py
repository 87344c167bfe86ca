"""A report's README.md."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from evolab.report import markup, sentences, tables
from evolab.report.analysis import Analysis
from evolab.report.collect import LISTED
from evolab.report.figures import Figure
from evolab.report.markup import code, listing, plural, prose
from evolab.report.pictures import mistake_path, mistakes
from evolab.report.record import Evidence, ProtocolFacts
from evolab.report.suspects import suspects
from evolab.study.options import command
from evolab.study.protocols import sealed_rows, untrained_classes

SWOLLEN_SEAL = 0.1


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {f.__name__: f for f in (code, prose, listing, plural, markup.percent, markup.printable)}
    return environment.get_template(template).render(table=markup.table, **values).strip() + "\n"


def readme(analysis: Analysis, figures: dict[str, list[Figure]]) -> str:
    evidence = analysis.evidence
    record = evidence.record
    return render(
        "report.md.j2",
        analysis=analysis,
        record=record,
        data=record.data,
        study=evidence.study,
        title=title(evidence),
        notices=notices(evidence),
        scope=scope(evidence),
        figures=figures,
        sentences=sentences,
        tables=tables,
        method=method,
        noun=noun(evidence),
        suspects=suspects(evidence),
        leaked={name: _leaked_rows(evidence, name) for name, p in record.protocols.items() if p.kind == "fixed"},
        mistakes=mistakes,
        mistake_path=mistake_path,
        labels=evidence.layout.labels,
        listed=LISTED,
        command=command(record.source, record.options),
    )


def title(evidence: Evidence) -> str:
    record = evidence.record
    marks = [f"stand-in data: {record.data.name}"] if record.data.stands_in_for else []
    marks += [f"on {record.data.name}"] if record.options.data else []
    marks += ["quick size"] * record.options.quick + ["sealed hold-out"] * record.options.confirm
    return prose((evidence.study.title or record.study) + f" ({', '.join(marks)})" * bool(marks))


def scope(evidence: Evidence) -> str:
    data = evidence.record.data
    return f"{code(data.name)}: {markup.extent(data.samples, data.shape)} in {plural(len(data.classes), 'class')}"


def noun(evidence: Evidence) -> str:
    return "row" if len(evidence.record.data.shape) == 1 else "image"


def notices(evidence: Evidence) -> list[str]:
    """What a reader must know before any answer."""
    record, found = evidence.record, []
    if record.data.stands_in_for:
        own, used = code(record.data.stands_in_for), code(record.data.name)
        found.append(f"**Stand-in data.** {own} could not be had, so this ran on {used} and says nothing about {own}.")
    if record.options.quick:
        found.append("**Quick size.** Data, networks or training are reduced; the figures are not the full study's.")
    if record.options.confirm:
        found.append("**Confirmation.** The primary question, on the sealed hold-out and with fresh seeds.")
    elif evidence.study.sealed:
        found.append(f"A sealed hold-out of {evidence.study.sealed:.0%} is unused here; `--confirm` evaluates it.")
    if evidence.study.sealed and evidence.layout.lots is not None:
        share = len(sealed_rows(evidence.layout, evidence.study.sealed)) / np.sum(~evidence.layout.official_test)
        if share > evidence.study.sealed + SWOLLEN_SEAL:
            found.append(f"The seal holds {share:.0%} of the images, since it takes related ones whole or not at all.")
    if changes := [
        *record.options.unextended().set,
        *([f"seed={record.options.seed}"] * (record.options.seed is not None)),
    ]:
        found.append(f"**Overrides:** {listing(map(code, changes), most=99)}.")
    if record.options.only:
        found.append(f"**Only** {listing(map(code, record.options.only), most=99)} ran.")
    failures = {name: failed for facts in record.protocols.values() for name, failed in facts.failures.items()}
    for failed in dict.fromkeys(failures.values()):
        names = listing((code(name) for name, other in failures.items() if other == failed), most=99)
        found.append(f"**{'Not run' if failed.not_run else 'Failed'}:** {names}: {prose(failed.cause.rstrip('.'))}.")
    if record.data.skipped:
        found.append(f"**Left out:** {plural(len(record.data.skipped), 'unusable item')}, named under Data.")
    for grouped in record.data.grouped:
        found.append(
            f"**Grouped:** {plural(grouped.samples, noun(evidence))} form {plural(grouped.groups, 'group')}, because "
            f"{prose(grouped.reason)}. evolab's own splits keep each group on one side."
        )
    if record.data.one_scene:
        found.append(
            f"**One scene a class:** most images of {listing(map(code, record.data.one_scene))} look like shots of one "
            "scene or object. A high score may only show that a learner knows that scene, so test on new ones."
        )
    if not evidence.study.data.auto_group:
        found.append("**Automatic grouping is off.** Any related photos may lie on both sides, and flatter the scores.")
    if unseen := untrained_classes(evidence.layout):
        found.append(
            f"**No training images:** {listing(map(code, unseen))}. No learner can get these test images right."
        )
    for name, facts in record.protocols.items():
        if facts.kind == "fixed" and (rows := _leaked_rows(evidence, name)):
            found.append(
                f"**The data's own split leaks:** a copy, or an image of the same group, is in training for "
                f"{plural(len(rows), 'test image')}. Scores leave those out."
            )
    return list(dict.fromkeys(found + [prose(note) for note in evidence.study.notes]))


def method(facts: ProtocolFacts, noun: str) -> str:
    settings: dict[str, Any] = facts.settings
    seeds, repeats = plural(settings.get("seeds", 1), "seed"), plural(settings.get("repeats", 1), "repeat")
    how = {
        "kfold": f"Stratified {settings.get('folds')}-fold cross-validation, {repeats}",
        "fixed": f"The data's own test split, {seeds}",
        "holdout": f"One stratified hold-out, {seeds}",
        "draws": f"{settings.get('draws')} disjoint training sets, all tested on the {noun}s that none trains on",
        "sealed": f"The sealed hold-out, {seeds}",
        "duplicated": f"Every image is copied, and the copies are shuffled and split, {repeats}",
    }[facts.kind]
    return (
        f"{how}: {np.mean(facts.train_sizes):,.0f} training and {np.mean(facts.test_sizes):,.0f} test {noun}s a split."
    )


def _leaked_rows(evidence: Evidence, protocol: str) -> list[int]:
    return evidence.tests[protocol][0][evidence.leaks[protocol][0]].tolist()
