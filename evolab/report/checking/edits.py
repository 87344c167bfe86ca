"""Is a report still as evolab wrote it, and is it what today's evolab would write?"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evolab.fingerprints import digest
from evolab.report.analysis import analyse
from evolab.report.changes import changes, close, some
from evolab.report.folder.contents import Rendering, curve_files, derive, file_digest, part_digests
from evolab.report.format1.figures import edited_figures
from evolab.report.format1.phrases import edited_lines
from evolab.report.record import FORMAT, README, RESULTS, Evidence

EVIDENCE_FOLDERS = ("predictions/", "pictures/")


def edited_evidence(folder: Path, results: dict[str, Any]) -> list[str]:
    """Edits to what a report is rendered from. Only running the study again repairs these."""
    if results["format"] == 1:
        intact = results["fingerprints"]["record"] == digest(results["record"] | {"data": results["data"]})
        parts = [] if intact else ["record"]
    else:
        parts = [part for part in _edited_parts(results) if part in ("record", "data")]
    names = [name for name in edited_files(folder, results) if name.startswith(EVIDENCE_FOLDERS)]
    return [*(f"{RESULTS} was edited at {part}" for part in parts), *(_missing_or_edited(folder, n) for n in names)]


def edited_rendering(folder: Path, results: dict[str, Any], evidence: Evidence) -> list[str]:
    """Edits to the text, figures and plots, judged by the report's own digests and not by today's wording."""
    names = [name for name in edited_files(folder, results) if not name.startswith(EVIDENCE_FOLDERS)]
    if results["format"] == 1:
        return [*(_missing_or_edited(folder, name) for name in names), *_format_1_edits(folder, results, evidence)]
    parts = [part for part in _edited_parts(results) if part not in ("record", "data")]
    if not names and not parts:
        return []
    # Where today's rendering is the one that was edited, it shows the very place.
    derived = derive(evidence)
    same = part_digests(derived.results).items() & results.get("digests", {}).items()
    keys = [key for part in parts if part in dict(same) for key in _differing(results, derived, [part])]
    found = [f"{RESULTS} was edited at {some(keys or parts)}"] if parts else []
    for name in names:
        if (folder / name).is_file() and file_digest(name, derived.texts.get(name, b"")) == results["files"][name]:
            found.append(f"{name} was edited at line {_first_difference(folder / name, derived.texts[name])}")
        else:
            found.append(_missing_or_edited(folder, name))
    return found


def edited_files(folder: Path, results: dict[str, Any]) -> list[str]:
    """Those that are missing, or do not match their digests."""
    return [
        name
        for name, stated in results["files"].items()
        if stated and not ((folder / name).is_file() and file_digest(name, (folder / name).read_bytes()) == stated)
    ]


def outdated_rendering(folder: Path, results: dict[str, Any], evidence: Evidence) -> list[str]:
    """Where the report differs from what today's evolab would write."""
    if results["format"] != FORMAT:
        return [f"it has format {results['format']}, and today's is {FORMAT}"]
    derived = derive(evidence)
    keys = _differing(results, derived, list(derived.results))
    found = [f"{RESULTS} differs from today's rendering at {some(keys)}"] if keys else []
    for name, content in derived.texts.items():
        if line := _first_difference(folder / name, content):
            found.append(f"{name} differs from today's rendering at line {line}")
    return found


def _format_1_edits(folder: Path, results: dict[str, Any], evidence: Evidence) -> Iterator[str]:
    """Format 1 has no digests of its text and figures, so they are held to each other and to its predictions."""
    analysis = analyse(evidence)
    if keys := list(edited_figures(results, analysis)):
        yield f"{RESULTS} was edited at {some(keys)}"
    for name, content in curve_files(evidence.record).items():
        if name in results["files"] and (line := _first_difference(folder / name, content)):
            yield f"{name} was edited at line {line}"
    if not (folder / README).is_file():
        yield _missing_or_edited(folder, README)
        return
    text = "".join(f"{line}\n" for line in (folder / README).read_text("utf-8", errors="replace").splitlines())
    if lines := list(edited_lines(text, results, analysis)):
        yield f"{README} was edited at line {min(lines)}"


def _edited_parts(results: dict[str, Any]) -> list[str]:
    return [part for part, _, _ in changes(results.get("digests", {}), part_digests(results))]


def _differing(results: dict[str, Any], derived: Rendering, parts: list[str]) -> list[str]:
    """The keys at which these parts differ from today's."""
    return [
        key
        for part in parts
        for key, old, new in changes(results.get(part), derived.results.get(part), part)
        if not (part == "protocols" and close(old, new))
    ]


def _first_difference(path: Path, content: bytes) -> int | None:
    found, expected = path.read_bytes().splitlines() if path.is_file() else [], content.splitlines()
    if found == expected:
        return None
    differing = (index for index, (a, b) in enumerate(zip(found, expected, strict=False)) if a != b)
    return 1 + next(differing, min(len(found), len(expected)))


def _missing_or_edited(folder: Path, name: str) -> str:
    return f"{name} was edited" if (folder / name).is_file() else f"{name} is missing"
