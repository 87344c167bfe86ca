"""Every file of a report folder, as bytes."""

import json
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from evolab.fingerprints import digest
from evolab.report.analysis import analyse
from evolab.report.collect import collect
from evolab.report.declared_tables import curves_of, problems
from evolab.report.ensemble_facts import with_ensembles
from evolab.report.folder.cost import cost_files, csv_file
from evolab.report.folder.pictures import pictures
from evolab.report.page.blocks import Chart, charts_in, markdown
from evolab.report.page.readme import readme
from evolab.report.page.summary import summarise
from evolab.report.page.svg import drawn
from evolab.report.record import FORMAT, README, RESULTS, Evidence, Record, rounded, to_json
from evolab.study.progress import say
from evolab.study.runner import Run

ATTRIBUTES = b"""# Written by evolab. Reviewers read README.md, and a pull request folds the rest away.
/results.json linguist-generated
/cost* linguist-generated
/cost*.csv -diff
/curves/** linguist-generated -diff
/plots/** linguist-generated -diff
/predictions/** linguist-generated binary
/pictures/** linguist-generated binary
"""


@dataclass(frozen=True)
class Rendering:
    """All that follows from a report's evidence."""

    results: dict[str, Any]
    texts: dict[str, bytes]
    charts: list[Chart]


def derive(evidence: Evidence) -> Rendering:
    """Analyse and word a report. Nothing is drawn yet."""
    analysis, record = analyse(evidence), msgspec.json.decode(msgspec.json.encode(evidence.record))
    summary = summarise(analysis)
    blocks = list(readme(analysis, summary))
    charts = [replace(chart, data=rounded(chart.data, 4)) for chart in charts_in(blocks)]
    texts = {README: f"{markdown(blocks)}\n".encode(), ".gitattributes": ATTRIBUTES} | curve_files(evidence.record)
    results = {
        "format": FORMAT,
        "study": evidence.record.study,
        "summary": msgspec.to_builtins(summary),
        "data": record.pop("data"),
        "protocols": rounded(analysis.summary(), 6),
        "record": record,
        "plots": {chart.path: digest(chart.data) for chart in charts},
    }
    return Rendering(results, texts, charts)


def curve_files(record: Record) -> dict[str, bytes]:
    """The numbers of each learner's curves, as CSV."""
    files = {}
    for protocol, facts in record.protocols.items():
        for learner, own in facts.learners.items():
            for way, _, table in curves_of(own):
                rows = zip(*table.values(), strict=True)
                files[f"curves/{protocol}/{learner}.{way.name}.csv"] = csv_file([list(table), *rows])
    return files


def report_files(run: Run) -> dict[str, bytes]:
    """Every file of the report on a finished run, by its path in the folder."""
    evidence, files = with_ensembles(collect(run), run), {}
    learners = [pair for facts in evidence.record.protocols.values() for pair in facts.learners.items()]
    for message in dict.fromkeys(f"{name}: {problem}" for name, facts in learners for problem in problems(facts)):
        say(message)
    if run.file.study.report.gallery or run.file.study.report.activations:
        files = pictures(run, analyse(evidence))
        evidence = replace(evidence, record=msgspec.structs.replace(evidence.record, pictures=list(files)))
    return rendered(evidence, files | evidence.prediction_files() | cost_files(run))


def rendered(evidence: Evidence, given: dict[str, bytes]) -> dict[str, bytes]:
    """A whole report: all that follows from `evidence`, and the `given` files, which do not."""
    derived = derive(evidence)
    files = given | derived.texts | {chart.path: drawn(chart) for chart in derived.charts}
    # The list of files says which ones are evolab's to replace. Digests show an edit whichever version looks for it.
    manifest = {name: "" if is_cost(name) else file_digest(name, files[name]) for name in sorted(files)}
    results = json.loads(to_json(derived.results | {"files": manifest}))
    results["digests"] = part_digests(results)
    return {RESULTS: f"{to_json(results)}\n".encode()} | files


def part_digests(results: dict[str, Any]) -> dict[str, str]:
    """A digest of each part of results.json, blind to its layout."""
    parts = {key: json.dumps(part, sort_keys=True) for key, part in results.items() if key != "digests"}
    return {key: digest(text.encode()) for key, text in parts.items()}


def is_cost(name: str) -> bool:
    """Whether the file holds times, which vary between runs."""
    return name.startswith("cost")


def file_digest(name: str, content: bytes) -> str:
    """Git may change the line ends of a text file."""
    return digest(
        content.replace(b"\r\n", b"\n") if name.endswith((".svg", ".md", ".csv", ".gitattributes")) else content
    )
