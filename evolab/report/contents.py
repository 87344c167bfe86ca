"""Every file of a report folder, as bytes."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from evolab.folders import cache_folder, replacing
from evolab.report import sentences
from evolab.report.analysis import analyse
from evolab.report.collect import collect
from evolab.report.cost import cost_files, plain_csv
from evolab.report.figures import CURVES, Figure, figures
from evolab.report.markdown import notices, readme, scope, title
from evolab.report.pictures import pictures
from evolab.report.record import FORMAT, RESULTS, Evidence, rounded, to_json
from evolab.study.digests import digest
from evolab.study.runner import Run


@dataclass(frozen=True)
class Derived:
    """All that follows from a report's evidence."""

    results: dict[str, Any]
    texts: dict[str, bytes]
    figures: list[Figure]


def derive(evidence: Evidence) -> Derived:
    analysis, record = analyse(evidence), msgspec.json.decode(msgspec.json.encode(evidence.record))
    drawn = {protocol: figures(analysis, protocol) for protocol in analysis.protocols}
    texts = {"README.md": readme(analysis, drawn).encode()}
    curves = {table for _, table, *_ in CURVES}
    for protocol, facts in evidence.record.protocols.items():
        for learner, own in facts.learners.items():
            for name in sorted(curves & own.tables.keys()):
                rows = zip(*own.tables[name].values(), strict=True)
                texts[f"curves/{protocol}/{learner}.{name}.csv"] = plain_csv([list(own.tables[name]), *rows])
    flat = [figure for each in drawn.values() for figure in each]
    results = {
        "format": FORMAT,
        "study": evidence.record.study,
        "summary": {
            "title": title(evidence),
            "scope": scope(evidence),
            "notices": notices(evidence),
            "answers": [block.split("\n") for block in sentences.answers(analysis)],
        },
        "data": record.pop("data"),
        "protocols": rounded(analysis.summary(), 6),
        "record": record,
        "plots": {figure.path: digest(figure.data) for figure in flat},
    }
    return Derived(results, texts, flat)


def report_files(run: Run) -> dict[str, bytes]:
    evidence, files = collect(run), {}
    if run.file.study.report.gallery or run.file.study.report.activations:
        files = pictures(run, analyse(evidence))
        evidence = replace(evidence, record=msgspec.structs.replace(evidence.record, pictures=list(files)))
    return rendered(evidence, files | evidence.prediction_files() | cost_files(run, _drawn))


def rendered(evidence: Evidence, given: dict[str, bytes]) -> dict[str, bytes]:
    """A whole report: all that follows from `evidence`, and the `given` files, which do not."""
    derived = derive(evidence)
    files = given | derived.texts | {figure.path: _drawn(figure.kind, figure.data) for figure in derived.figures}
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
    return digest(content.replace(b"\r\n", b"\n") if name.endswith((".svg", ".md", ".csv")) else content)


def _drawn(kind: str, data: dict[str, Any]) -> bytes:
    """Drawing takes most of a cached study's time, so plots are cached too, each behind its own digest."""
    source = digest(Path(__file__).with_name("plots.py").read_bytes())
    path = cache_folder("plots") / digest([kind, data, source, version("matplotlib")])
    with suppress(OSError):
        stated, _, svg = path.read_bytes().partition(b"\n")
        if stated == digest(svg).encode():
            os.utime(path)
            return svg
    from evolab.report.plots import draw

    svg = draw(kind, data)
    with suppress(OSError), replacing(path) as scratch:
        scratch.write_bytes(digest(svg).encode() + b"\n" + svg)
    return svg
