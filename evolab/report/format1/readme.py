"""Finding edits in a format 1 README, which has no digest.

It must consist of the phrases that format 1 could write. Wherever today's rendering still has a phrase, the two must
agree in its names and figures. So rewording a report never makes an old one look edited.
"""

import re
from collections.abc import Iterator
from typing import Any

from evolab.report.markup import prose
from evolab.report.record import Record

NAME = r"(?:`[^`\n]+`|``+.+?``+)"
FIGURE = r"[+−]?\d[\d,]*(?:\.\d+)?%?"
SLOTS = {
    "<name>": f"({NAME})",
    "<names>": rf"((?:{NAME}|, | and |\d+ more)+)",
    "<n>": f"({FIGURE})",
    "<interval>": rf"({FIGURE} (?:points|nats) \({FIGURE} interval {FIGURE} to {FIGURE}\))",
    "<table>": r"\n\n((?:\|.*\|\n)+)",
    "<plot>": r":\n\n!\[\1\]\((plots/\S+\.svg)\)$",
}
# What is in brackets must agree with today's rendering. The answers are also held to the summary in results.json.
PHRASES = (
    r"^- \*\*([^*\n]+)\*\*.*?: <name> scores [a-zF1 ]*?<n> against <n> for <name>.*?, <interval>",
    r"It gives (.*?), but <n> of its test images are also training images\. The learners get (.*?) of those right",
    r"^Intervals are widened for the number of comparisons, and the interval shown is the one that decides\.$",
    r"^(##+ (?:Results|Curves|Classes|Data|Reproduce))$",
    r"^## Protocol <name>$",
    r"^((?:Stratified|The data's own|One stratified|The sealed|Every image is copied).*: .* test \w+ a split\.)$",
    r"^⚠️ \*\*This protocol leaks:\*\* <n> of its test images are also training images, so its scores measure memory\.$",
    r"^(\| Learner \| (?:Balanced a|A)ccuracy \| 95% interval .*\n(?:\|.*\|\n)+)",
    r"^<name> has the highest (?:balanced )?accuracy, <n> \(95% interval <n> to <n>\)\.",
    r" \*\*Its lead is (not shown to be real\*\* against .*?: it is|real\*\*:) <interval> over <name>"
    r"(?:, the next best)?\.",
    r" With one seed this is about the fitted models, not the methods\.",
    r" It is not shown to beat always naming the commonest class\.",
    r"(?:^⚠️ <name>: | ⚠️ )(<text>)",
    r"^(.+)<plot>",
    r"^Means over the splits\. Test curves only watch: nothing is chosen by them\. The numbers are in (\S+)$",
    r"^<name>, (?:by class|on its (?:\d+ )?weakest classes):<table>",
    r"^Its most confused pairs:<table>",
    r"^Its costliest mistakes:<table>",
    r"^### More scores<table>",
    r"^Operations are the multiply-adds, or a tree's comparisons, for one image\. A tree's parameters are its nodes\. "
    r"(?:A network's|Model) size counts 4 bytes a parameter\.$",
    r"^<name>: (Accuracy of each head|Members \(.*\)|Out-of-bag score|Pareto front .*|Settings .*):<table>",
    r"^<name>: test images above their mean activations in an early, a middle and a late layer:\n\n!\[\]\((\S+)\)$",
    r"^(Each class has \S+ \w+|Classes have from \S+ to \S+ \w+)\.",
    r" They are imbalanced, so this report leads with balanced accuracy\.$",
    r"^(\| Class \| (?:Image|Row)s \|\n(?:\|.*\|\n)+)",
    r"^<details><summary><n> sets? of exact or near copies\. Each stays on one side of every honest split that evolab "
    r"makes\.</summary>\n\n((?:- .*\n)+)\n</details>$",
    r"^No exact or near copies were found\.$",
    r"^One picture under two labels:\n\n((?:- .*\n)+)",
    r"^Test images with a copy, or an image of their group, in training: <names>\.$",
    r"^Labels worth a second look\. <name> never trained on these when it predicted them:\n\n((?:- .*\n)+)",
    r"^Left out:\n\n((?:- .*\n)+)",
    r"^    (python -m evolab\.study .*)$",
    r"^Add `--check` to verify this report without training\. Times and hardware are in \[cost\.md\]\(cost\.md\)\.$",
)
# Not every format 1 report that could have these has them.
LATER_PHRASES = (
    r"^Gradient steps until the test accuracy first comes within one point of the learner's own final figure, and of "
    r"the best one here:<table>",
    r"^<name>: Backbone:<table>",
    r"^### Inside the learners$",
)
# Which learner is advised changed when results.json began to state it.
ADVICE = (
    r" Use <name>(?:: it scores within the margin, with (\S+) the operations|, or <name> if cost matters: it needs \S+ "
    r"of the operations)?\."
)
# The number of classes in this plot changed too.
LARGE_CONFUSIONS = r"^(The \d+ most confused classes of \S+, in % of each true class)<plot>"


def edited_lines(text: str, today: str, results: dict[str, Any], record: Record) -> Iterator[int]:
    """The numbers of the lines of `text` that were edited; the last one where something was only removed."""
    summary, about = results["summary"], prose(record.definition.get("about", ""))
    scope = f"{summary['scope']}. {'' if record.data.stands_in_for else about}".rstrip()
    head = [f"# {summary['title']}", scope, *(f"> {notice}" for notice in summary["notices"])]
    head += [line for block in summary["answers"] for line in block if line]
    lines, warnings = text.splitlines(), _warnings(record)
    if not set(head) <= set(lines):
        yield next((number for number, line in enumerate(lines, 1) if line not in [*head, "", ">"]), 1)

    rest = "".join(f"{' ' * len(line) if line in [*head, '>'] else line}\n" for line in lines)
    advised = all("advised" in protocol for protocol in results["protocols"].values())
    for phrase in [LARGE_CONFUSIONS] if advised else [LARGE_CONFUSIONS, ADVICE]:
        pattern = _pattern(phrase, warnings)
        text, today, rest = (pattern.sub(_blank, each) for each in (text, today, rest))
    for phrase in (*PHRASES, ADVICE, *LATER_PHRASES):
        pattern = _pattern(phrase, warnings)
        found, expected = list(pattern.finditer(text)), list(pattern.finditer(today))
        if expected and (found or phrase not in LATER_PHRASES):
            differing = [old.start() for old, new in zip(found, expected, strict=False) if not _agree(old, new)]
            if differing or len(found) != len(expected):
                yield 1 + text.count("\n", 0, min(differing, default=len(text) - 1))
        for match in found:
            rest = rest[: match.start()] + _blank(match) + rest[match.end() :]
    yield from (number for number, line in enumerate(rest.splitlines(), 1) if line.strip())


def _warnings(record: Record) -> str:
    found = [text for facts in record.protocols.values() for own in facts.learners.values() for text in own.overlaps]
    return "|".join(re.escape(prose(text)) for text in found) or "(?!)"


def _pattern(phrase: str, warnings: str) -> re.Pattern[str]:
    for slot, pattern in (SLOTS | {"<text>": warnings}).items():
        phrase = phrase.replace(slot, pattern)
    return re.compile(phrase, re.MULTILINE)


def _blank(match: re.Match[str]) -> str:
    return re.sub(".", " ", match[0])


def _agree(old: re.Match[str], new: re.Match[str]) -> bool:
    pairs = zip(old.groups(""), new.groups(""), strict=True)
    return all(_tables_agree(*pair) if pair[0].startswith("| ") else pair[0] == pair[1] for pair in pairs)


def _tables_agree(old: str, new: str) -> bool:
    """Today's table may have more columns. Early ones gave trees a size, and members a number for a name."""
    before, after = ([re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines()] for table in (old, new))
    names, rows, new_names, new_rows = before[0], before[2:], after[0], after[2:]
    if names[1:2] == [" Precision "]:  # some reports list perfect classes among the weakest
        rows = rows[: len(new_rows)] + [row for row in rows[len(new_rows) :] if row[1:4] != [" 100.0% "] * 3]
    if len(rows) != len(new_rows) or not set(names) <= set(new_names) or any(len(row) != len(names) for row in rows):
        return False
    for number, (row, new_row) in enumerate(zip(rows, new_rows, strict=True), 1):
        for name, cell in zip(names, row, strict=True):
            expected = new_row[new_names.index(name)]
            if (
                cell != expected
                and (name, expected) != (" Model size ", " – ")
                and (name, cell) != (" Member ", f" {number} ")
            ):
                return False
    return True
