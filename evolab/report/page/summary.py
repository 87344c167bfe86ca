"""The first screen as text. results.json keeps it, for the terminal, the index and `diff`."""

from itertools import takewhile
from typing import Any

import msgspec
from msgspec import Struct

from evolab.report.analysis import Analysis
from evolab.report.markup import code, prose, table
from evolab.report.page.blocks import Block, Fold, markdown
from evolab.report.record import Evidence
from evolab.report.sections import caveats, comparisons, data_audit, finding, score_by_cost, undecided

UNFOLDED = 4  # undecided comparisons that a README shows without a click


class Summary(Struct, frozen=True):
    """Every string is markdown."""

    title: str
    scope: str
    stand_in: str  # the one warning that comes first, since the finding is then about other data
    finding: list[str]  # its sentences
    questions: list[str]  # if there are any, each row starts with the number of one
    header: list[str]
    rows: list[list[str]]
    legend: str  # also what the study says of itself
    warnings: list[str]
    undecided: list[str]

    def paragraphs(self) -> list[str]:
        """The finding. A question and its answer are a paragraph of their own."""
        answers = list(takewhile(lambda sentence: sentence.startswith("**"), self.finding))
        return [*answers, "\n".join(self.finding[len(answers) :])]

    def blocks(self, plot: Block = "", curve: Block = "") -> list[Block]:
        """The first screen below the title. `curve` follows the first paragraph, and `plot` the table."""
        quoted = "\n>\n".join(f"> {warning}" for warning in self.warnings)
        first, *rest = self.paragraphs()
        listed = "\n".join(f"{number}. {question}" for number, question in enumerate(self.questions, 1))
        stand_in = f"> {self.stand_in}" if self.stand_in else ""
        return [stand_in, first, curve, *rest, listed, self._table(), self.legend, plot, quoted, *self._undecided()]

    def _table(self) -> str:
        return table(self.header, self.rows, left=1 + self.header.index("B"), last_left=True) if self.rows else ""

    def _undecided(self) -> list[Block]:
        if not self.undecided:
            return []
        items = [f"- {item}" for item in self.undecided]
        count = sum(row[-1] == "undecided" for row in self.rows)
        shown = len(items) if count <= UNFOLDED else int(self.rows[0][-1] == "undecided")  # the first question's
        caption = f"{'The rest of the' if shown else 'The'} {count} undecided comparisons: "
        fold = Fold(f"{caption}what is known, and what would settle them", ["\n".join(items[shown:])])
        return [undecided.HEADING, "\n".join(items[:shown]), fold] if shown else [fold]


def summarise(analysis: Analysis) -> Summary:
    """Word the first screen."""
    evidence = analysis.evidence
    about = "" if evidence.record.data.stands_in_for else prose(evidence.study.about)
    leading = score_by_cost.leading(analysis)
    curve = score_by_cost.sentences(analysis, leading)[:1] if leading else []
    return Summary(
        title(evidence),
        data_audit.scope(evidence),
        caveats.stand_in(evidence),
        curve + finding.sentences(analysis),
        comparisons.questions(analysis.rows),
        *comparisons.cells(analysis),
        f"{comparisons.legend(analysis)} {about}".strip(),
        caveats.warnings(analysis),
        undecided.items(analysis),
    )


def title(evidence: Evidence) -> str:
    """The study's title, with whatever makes this run less than the whole study."""
    record, marks = evidence.record, []
    if record.data.stands_in_for:
        marks.append(f"stand-in data: {record.data.name}")
    if record.options.data:
        marks.append(f"on {record.data.name}")
    if record.options.quick:
        marks.append("quick size")
    if record.options.confirm:
        marks.append("sealed hold-out")
    name = evidence.study.title or record.study
    return prose(f"{name} ({', '.join(marks)})" if marks else name)


def summary(results: dict[str, Any]) -> str:
    """The first screen of a stored report of any format, as markdown without its title and plot."""
    stored = results["summary"]
    if results["format"] >= 3:
        return markdown([f"{stored['scope']}.", *msgspec.convert(stored, Summary).blocks()])
    notices = "\n>\n".join(f"> {notice}" for notice in stored["notices"])
    return markdown([f"{stored['scope']}.", notices, *("\n".join(lines) for lines in stored["answers"])])


def headline(results: dict[str, Any]) -> str:
    """One line on a stored report of any format: its first finding, and how many comparisons are decided."""
    protocols = results["protocols"].values()
    if results["format"] >= 3:
        sentences = [results["summary"]["finding"][0].replace("**", "")]
    else:
        sentences = [f"{code(found['best'])} scores best." for found in protocols if found["best"]][:1]
    verdicts = [each["verdict"] for found in protocols for each in found["comparisons"] if "foregone" not in each]
    if len(verdicts) > 1:
        sentences.append(f"Decided: {len(verdicts) - verdicts.count('undecided')} of {len(verdicts)} comparisons.")
    return " ".join(sentences)
