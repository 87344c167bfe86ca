"""Numbers and users' text in GitHub-flavoured markdown."""

import re
from collections.abc import Iterable, Sequence

from evolab.stats.comparison import Comparison
from evolab.stats.metrics import LOSSES, SEARCH_LOSS

METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "calibrated_log_loss": "calibrated log loss",
    "roc_auc": "ROC AUC",
    SEARCH_LOSS: "final search loss",
}


def metric_title(metric: str) -> str:
    """The metric's name at the start of a heading or a label."""
    return METRIC_NAMES[metric][0].upper() + METRIC_NAMES[metric][1:]


def printable(text: object) -> str:
    """The text with escapes in place of control characters."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def code(text: object) -> str:
    """A name as a code span: the one place where GitHub reads no markup, maths, mentions or links."""
    text = printable(text) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if text[0] in "` " or text[-1] in "` " else ""
    return f"{fence}{pad}{text}{pad}{fence}"


def prose(text: str) -> str:
    """A user's sentence, with nothing in it taken for markup."""
    text = printable(" ".join(text.split()))
    text = re.sub(r"[\\`*\[\]<>&~#]|(?<!\w)_|_(?!\w)|^[-+]", r"\\\g<0>", text)
    # GitHub finds maths, mentions and emoji after markdown has removed any backslash.
    return re.sub(r"[$@]|:(?=\w+:)", r"<span>\g<0></span>", text)


def plain(markdown: str) -> str:
    """The text of what `prose` wrote, with any bold type and code spans of evolab's own around it."""
    return re.sub(r"\\(.)|</?span>|[`*]", r"\1", markdown)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1, last_left: bool = False) -> str:
    """The first `left` columns hold text and the rest numbers. Cells are not padded, so rows keep their bytes."""
    rule = ["---"] * left + ["--:"] * (len(header) - left)
    if last_left:
        rule[-1] = "---"
    lines = (" | ".join(str(cell).replace("|", "\\|") for cell in row) for row in (header, rule, *rows))
    return "\n".join(f"| {line} |" for line in lines)


def listing(items: Iterable[str], most: int = 6) -> str:
    """Such as "a, b and c". Items beyond `most` are counted."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float | None, digits: int = 1) -> str:
    """A share in per cent, or a dash if there is none."""
    return "–" if share is None else f"{100 * share:.{digits}f}%"


def gap(value: float, metric: str, digits: int = 1) -> str:
    """A signed difference, in points or, for a loss, in nats."""
    number = f"{value + 0.0:+.3f}" if metric in LOSSES else f"{100 * round(value, 12) + 0.0:+.{digits}f}"
    return number.replace("-", "−")


def unit(metric: str) -> str:
    """The unit of a difference in this metric."""
    return "nats" if metric in LOSSES else "points"


def scale(metric: str) -> int:
    """The factor that turns a difference in this metric into its `unit`."""
    return 1 if metric in LOSSES else 100


def level(share: float) -> str:
    """An interval's level, such as "99.38%"."""
    return f"{100 * share:.4g}%"


def interval(comparison: Comparison, metric: str, digits: int) -> str:
    """A difference with its unit and interval."""
    low, difference, high = (gap(x, metric, digits) for x in (comparison.low, comparison.difference, comparison.high))
    return f"{difference} {unit(metric)} ({level(comparison.level)} interval {low} to {high})"


def verdict(comparison: Comparison) -> str:
    """The verdict, and whether a real difference is too small to matter."""
    if comparison.within_margin and comparison.verdict != "equivalent":
        return f"{comparison.verdict} by less than the margin"
    return comparison.verdict


def times(ratio: float) -> str:
    """A ratio as "5×", or as "1/63" if it is small."""
    if ratio >= 10:
        return f"{ratio:,.0f}×"
    return f"{ratio:.2g}×" if ratio >= 0.1 else f"1/{1 / ratio:,.0f}"


def digits_for(images: int) -> int:
    """A second decimal means something only on thousands of test images."""
    return 2 if images >= 5000 else 1


def count(number: float) -> str:
    """A large number such as "3.39M", or a dash for zero, which stands for unknown."""
    for limit, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * limit:
            return f"{number / limit:.3g}{suffix}"
    return f"{number:.0f}" if number else "–"


def extent(samples: int, shape: Sequence[int]) -> str:
    """The number and size of a dataset's images or rows."""
    if len(shape) == 1:
        return f"{plural(samples, 'row')} of {plural(shape[0], 'feature')}"
    return f"{plural(samples, 'grey image' if shape[2] == 1 else 'image')} of {shape[1]}×{shape[0]} pixels"


def plural(number: int, noun: str) -> str:
    """Such as "1 class" or "2 classes"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}es" if noun.endswith("s") else f"{number:,} {noun}s"
