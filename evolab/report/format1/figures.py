"""Finding edits in the figures of a format 1 results.json, which has no digest of them."""

from collections.abc import Iterator
from typing import Any

from evolab.report.analysis import Analysis
from evolab.report.changes import changes, close
from evolab.report.record import rounded

# These rest on the intervals of the version that wrote the report, which today's cannot confirm.
INFERRED = ("low", "high", "level", "verdict", "within_margin", "detectable", "remedy", "advised", "beats_baseline")


def edited_figures(results: dict[str, Any], analysis: Analysis) -> Iterator[str]:
    """The keys of figures that the predictions do not give, and of verdicts that contradict their intervals."""
    if results["study"] != analysis.evidence.record.study:
        yield "study"
    for key, old, new in changes(results["protocols"], rounded(analysis.summary(), 6), "protocols"):
        if old is not None and key.rpartition(".")[2] not in INFERRED and not close(old, new):
            yield key
    for protocol, found in results["protocols"].items():
        for place, stated in enumerate(found["comparisons"]):
            if stated["verdict"] != _verdict(stated):
                yield f"protocols.{protocol}.comparisons.{place}.verdict"


def _verdict(stated: dict[str, Any]) -> str:
    if stated["low"] > 0 or stated["high"] < 0:
        return "better" if (stated["low"] > 0) != (stated["metric"] == "log_loss") else "worse"
    return "equivalent" if stated["within_margin"] else "undecided"
