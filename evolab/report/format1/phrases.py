"""Finding edits in a format 1 README, which has no digest.

It must consist of the phrases that format 1 could write, and their figures must be those of the report's own
results.json and predictions. Nothing here depends on today's wording or intervals.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from evolab.report.analysis import Analysis
from evolab.report.markup import code, prose
from evolab.report.sections.classes import confused_shares
from evolab.stats.metrics import per_class

NAME = r"(?:`[^`\n]+`|``+.+?``+)"
FIGURE = r"[+−]?\d[\d,]*(?:\.\d+)?%?"
SLOTS = {
    "<name>": f"({NAME})",
    "<names>": rf"((?:{NAME}|, | and |\d+ more)+)",
    "<n>": f"({FIGURE})",
    "<interval>": rf"({FIGURE}) (?:points|nats) \(({FIGURE}) interval ({FIGURE}) to ({FIGURE})\)",
    "<table>": r"\n\n((?:\|.*\|\n)+)",
}
SCALES = {"": 1, "%": 0.01, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


@dataclass(frozen=True)
class Stated:
    """What the report holds on the protocol under whose heading a phrase stands."""

    results: dict[str, Any]
    analysis: Analysis
    protocol: str

    @property
    def figures(self) -> dict[str, Any]:
        """The protocol's part of results.json."""
        return self.results["protocols"][self.protocol]

    def of_learner(self, cell: str) -> list[float]:
        """Every number that is stored on the learner which a table's cell names."""
        name, board = cell.split("`")[1], self.analysis.protocols[self.protocol]
        facts, published = board.facts.learners[name], self.analysis.evidence.study.learners[name].published
        stored = [self.figures["learners"][name], msgspec.to_builtins(facts), published]
        return [*_numbers(stored), 4 * facts.parameters, board.standings[name].overall]


def _answer(stated: Stated, verdict: str, a: str, first: str, second: str, b: str, *interval: str) -> bool:
    for found in stated.results["protocols"].values():
        for each in found["comparisons"]:
            if (code(each["a"]), code(each["b"]), each["verdict"]) == (a, b, verdict.split()[0].lower()):
                scores = [_numbers(found["learners"][each[side]][each["metric"]])[0] for side in "ab"]
                scale = 1 if each["metric"] == "log_loss" else 100
                ends = [scale * each["difference"], each["level"], scale * each["low"], scale * each["high"]]
                if _show([first, second, *interval], scores + ends):
                    return True
    return False


def _leaderboard(stated: Stated, table: str) -> bool:
    *rows, baseline = _rows(table)
    learners, metric = stated.figures["learners"], stated.analysis.metric
    if sorted(row[0].split("`")[1] for row in rows) != sorted(learners):
        return False
    leads = [_show([row[1], *row[2].split(" to ")], _numbers(learners[row[0].split("`")[1]][metric])) for row in rows]
    rest = [_among(row[3:], stated.of_learner(row[0])) for row in rows]
    return all(leads + rest) and _show(baseline[1:2], [stated.figures["baseline"]])


def _highest(stated: Stated, name: str, *figures: str) -> bool:
    best = stated.figures["best"]
    return name == code(best) and _show(figures, _numbers(stated.figures["learners"][best][stated.analysis.metric]))


def _lead(stated: Stated, claim: str, difference: str, level: str, low: str, high: str, rival: str) -> bool:
    learners, metric = stated.figures["learners"], stated.analysis.metric
    lead = learners[stated.figures["best"]][metric]["mean"] - learners[rival.strip("`")][metric]["mean"]
    return _show([difference], [100 * lead]) and not (claim.startswith("real") and low.startswith("−"))


def _advised(stated: Stated, name: str) -> bool:
    """The earliest reports do not store their advice, and it was not always the best learner."""
    return "advised" not in stated.figures or name == code(stated.figures["advised"])


def _scores(stated: Stated, table: str) -> bool:
    return all(_among(row[1:], stated.of_learner(row[0])) for row in _rows(table))


def _own_table(stated: Stated, name: str, table: str) -> bool:
    rows = _rows(table)
    return all(_among(row, [*stated.of_learner(name), *range(len(rows) + 1)]) for row in rows)


def _class(stated: Stated, cell: str) -> int:
    return [code(name).replace("|", "\\|") for name in stated.analysis.evidence.record.data.classes].index(cell)


def _classes(stated: Stated, name: str, table: str) -> bool:
    board = stated.analysis.protocols[stated.protocol]
    figures = per_class(board.design, board.results[name.strip("`")])
    return all(_show(row[1:], [column[_class(stated, row[0])] for column in figures]) for row in _rows(table))


def _confusions(stated: Stated, table: str) -> bool:
    shares = confused_shares(stated.analysis.protocols[stated.protocol], stated.figures["best"])
    return all(_show([share], [shares[_class(stated, a), _class(stated, b)]]) for a, b, share in _rows(table))


def _sizes(stated: Stated, *figures: str) -> bool:
    facts = stated.analysis.protocols[stated.protocol].facts
    return _show(figures, [float(np.mean(facts.train_sizes)), float(np.mean(facts.test_sizes))])


def _leak(stated: Stated, share: str) -> bool:
    return _among([share], [found["leaked_fraction"] for found in stated.results["protocols"].values()])


def _class_sizes(stated: Stated, text: str) -> bool:
    counts = stated.analysis.evidence.record.data.class_counts
    return _show(re.findall(FIGURE, text), sorted({min(counts), max(counts)}))


def _class_counts(stated: Stated, table: str) -> bool:
    return _show([row[1] for row in _rows(table)], stated.analysis.evidence.record.data.class_counts)


def _plot(stated: Stated, caption: str, path: str) -> bool:
    return path in stated.results["files"]


NO_COPIES = r"^No exact or near copies were found\.$"
COPIES = (
    r"^<details><summary><n> sets? of exact or near copies\. Each stays on one side of every honest split that evolab "
    r"makes\.</summary>\n\n(?:- .*\n)+\n</details>$"
)
LEADERBOARD = r"^(\| Learner \| (?:Balanced a|A)ccuracy \| 95% interval .*\n(?:\|.*\|\n)+)"
HIGHEST = r"^<name> has the highest (?:balanced )?accuracy, <n> \(95% interval <n> to <n>\)\."
LEAKS = (
    r"^⚠️ \*\*This protocol leaks:\*\* <n> of its test images are also training images, "
    r"so its scores measure memory\.$"
)
PLOT = r"^(.+):\n\n!\[\1\]\((plots/\S+\.svg)\)$"
COMMAND = r"^    python -m evolab\.study .*$"
# Each phrase, and what its groups are held to. The answers are also held to the summary in results.json.
PHRASES: dict[str, Callable[..., bool] | None] = {
    r"^- \*\*([^*\n]+)\*\*.*?: <name> scores [a-zF1 ]*?<n> against <n> for <name>.*?, <interval>": _answer,
    r"It gives .*?, but <n> of its test images are also training images\.": _leak,
    r"^Intervals are widened for the number of comparisons, and the interval shown is the one that decides\.$": None,
    r"^##+ (?:Results|Curves|Classes|Inside the learners|Data|Reproduce|Protocol <name>)$": None,
    r"^(?:Stratified|The data's own|One stratified|The sealed|Every image is copied).*: <n> training and <n> test \w+ "
    r"a split\.$": _sizes,
    LEAKS: _leak,
    LEADERBOARD: _leaderboard,
    HIGHEST: _highest,
    r" \*\*Its lead is (not shown to be real\*\* against .*?: it is|real\*\*:) <interval> over <name>"
    r"(?:, the next best)?\.": _lead,
    r" With one seed this is about the fitted models, not the methods\.": None,
    r" It is not shown to beat always naming the commonest class\.": None,
    r" Use <name>(?:: it scores within the margin, with \S+ the operations|, or `\S+` if cost matters: it needs \S+ "
    r"of the operations)?\.": _advised,
    r"(?:^⚠️ <name>: | ⚠️ )(<text>)": None,
    PLOT: _plot,
    r"^Means over the splits\. Test curves only watch: nothing is chosen by them\. The numbers are in \S+$": None,
    r"^Gradient steps until the test accuracy first comes within one point of the learner's own final figure, and of "
    r"the best one here:<table>": _scores,
    r"^<name>, (?:by class|on its (?:\d+ )?weakest classes):<table>": _classes,
    r"^Its most confused pairs:<table>": _confusions,
    r"^Its costliest mistakes:<table>": None,
    r"^### More scores<table>": _scores,
    r"^Operations are the multiply-adds, or a tree's comparisons, for one image\. A tree's parameters are its nodes\. "
    r"(?:A network's|Model) size counts 4 bytes a parameter\.$": None,
    r"^<name>: (?:Accuracy of each head|Members \(.*\)|Out-of-bag score|Pareto front .*|Settings .*|Backbone):"
    r"<table>": _own_table,
    r"^<name>: test images above their mean activations in an early, a middle and a late layer:\n\n!\[\]\(\S+\)$": None,
    r"^(Each class has \S+ \w+|Classes have from \S+ to \S+ \w+)\.": _class_sizes,
    r" They are imbalanced, so this report leads with balanced accuracy\.$": None,
    r"^(\| Class \| (?:Image|Row)s \|\n(?:\|.*\|\n)+)": _class_counts,
    COPIES: None,
    NO_COPIES: None,
    r"^One picture under two labels:\n\n(?:- .*\n)+": None,
    r"^Test images with a copy, or an image of their group, in training: <names>\.$": None,
    r"^Labels worth a second look\. <name> never trained on these when it predicted them:\n\n(?:- .*\n)+": None,
    r"^Left out:\n\n(?:- .*\n)+": None,
    COMMAND: None,
    r"^Add `--check` to verify this report without training\. "
    r"Times and hardware are in \[cost\.md\]\(cost\.md\)\.$": None,
}


def edited_lines(text: str, results: dict[str, Any], analysis: Analysis) -> Iterator[int]:
    """The numbers of the lines of `text` that were edited; the last one where something was only removed."""
    record, summary, lines = analysis.evidence.record, results["summary"], text.splitlines()
    about = "" if record.data.stands_in_for else prose(record.definition.get("about", ""))
    head = [f"# {summary['title']}", f"{summary['scope']}. {about}".rstrip()]
    head += [f"> {notice}" for notice in summary["notices"]]
    head += [line for block in summary["answers"] for line in block if line]
    if not set(head) <= set(lines):
        yield next((number for number, line in enumerate(lines, 1) if line not in [*head, "", ">"]), 1)

    rest = "".join(f"{' ' * len(line) if line in [*head, '>'] else line}\n" for line in lines)
    counts = _counts(results, analysis)
    for phrase, holds in PHRASES.items():
        matches = list(_pattern(phrase, analysis).finditer(text))
        if len(matches) != counts.get(phrase, len(matches)):
            yield len(lines)
        for match in matches:
            headings = re.findall(r"^## Protocol `(.+)`$", text[: match.start()], re.MULTILINE)
            stated = Stated(results, analysis, headings[-1] if headings else next(iter(record.protocols)))
            try:
                intact = holds is None or holds(stated, *match.groups())
            except (LookupError, ValueError):  # it names something that the report does not have
                intact = False
            if not intact:
                yield 1 + text.count("\n", 0, match.start())
            rest = rest[: match.start()] + re.sub(".", " ", match[0]) + rest[match.end() :]
    yield from (number for number, line in enumerate(rest.splitlines(), 1) if line.strip())


def _counts(results: dict[str, Any], analysis: Analysis) -> dict[str, int]:
    """How often some phrases must stand, so that a removal shows."""
    board, copies = analysis.protocols.values(), bool(analysis.evidence.record.data.duplicates)
    return {
        LEADERBOARD: sum(bool(each.standings) for each in board),
        LEAKS: sum(each.facts.leaks for each in board),
        PLOT: sum(name.startswith("plots/") for name in results["files"]),
        COPIES: int(copies),
        NO_COPIES: int(not copies),
        COMMAND: 1,
    }


def _pattern(phrase: str, analysis: Analysis) -> re.Pattern[str]:
    learners = [own for board in analysis.protocols.values() for own in board.facts.learners.values()]
    warnings = "|".join(re.escape(prose(text)) for own in learners for text in own.overlaps) or "(?!)"
    for slot, pattern in (SLOTS | {"<text>": warnings}).items():
        phrase = phrase.replace(slot, pattern)
    return re.compile(phrase, re.MULTILINE)


def _rows(table: str) -> list[list[str]]:
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in table.splitlines()[2:]]


def _numbers(value: Any) -> list[float]:
    if isinstance(value, dict | list):
        return [number for item in (value.values() if isinstance(value, dict) else value) for number in _numbers(item)]
    return [value] if isinstance(value, int | float) else []


def _shows(figure: str, value: float) -> bool:
    """Whether `figure`, such as "63.3%" or "1.77kB", is `value` rounded to the digits that it has."""
    parts = re.fullmatch(
        r"([+-]?\d+(?:\.(\d+))?)(?:e([+-]\d+))?([%kMGT]?)B?", figure.replace("−", "-").replace(",", "")
    )
    if not parts:
        return False
    shown = value / SCALES[parts[4]] / 10 ** int(parts[3] or 0)
    return abs(float(parts[1]) - shown) <= 0.51 * 10 ** -len(parts[2] or "")


def _show(figures: Iterable[str], values: Iterable[float]) -> bool:
    return all(_shows(figure, value) for figure, value in zip(figures, values, strict=True))


def _among(cells: Iterable[str], values: list[float]) -> bool:
    """Whether each cell that holds a figure shows one of `values`."""
    return all(any(_shows(cell, value) for value in values) for cell in cells if re.match(FIGURE, cell))
