"""The tables that learners leave, and how a report keeps and shows each. No other part of `report` names one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Curve:
    """One plot, with a panel for each of `ys` and a line for each learner whose `table` has the column `x`."""

    name: str
    table: str
    x: str
    ys: tuple[str, ...]
    caption: str  # {metric} stands for what the learners aimed at


TRAINING, INPUT, GRID, IMPORTANCE = "training", "input", "grid", "importance"
TRIED = (GRID, "tuning")  # these have a row for each setting that a learner tried
FIRST_SPLIT_ONLY = ("pareto", "tuning", "matched")  # their rows mean different things on each split
CURVES = (
    Curve("search", "search", "evaluations", ("best_loss",), "Convergence of the search"),
    Curve("steps", TRAINING, "step", ("test_accuracy", "train_loss"), "Gradient descent, by step"),
    Curve(
        "epochs", TRAINING, "epoch", ("test_accuracy", "train_accuracy", "test_loss", "train_loss"), "Training by epoch"
    ),
    Curve("ensemble_size", "ensemble_size", "members", ("test_accuracy",), "Test {metric} against ensemble size"),
    Curve("early_exit", "early_exit", "operations", ("test_accuracy",), "Early exit: {metric} against compute"),
    Curve("pareto", "pareto", "operations", ("held_out_loss",), "Pareto front of loss and cost, on the first split"),
)
PRINTED = {
    "heads": "Score of each head",
    "members": "Members (disagreement is the share of test images on which a member and another differ)",
    "out_of_bag": "Out-of-bag score",
    "pareto": "Pareto front on the first split",
    "tuning": "Settings tried on the first split",
    "matched": "Settings chosen to match",
    "backbone": "Backbone",
}
LABELS = {
    "train_accuracy": "Training accuracy",
    "train_loss": "Training loss",
    "best_loss": "Best training loss",
    "held_out_loss": "Held-out log loss",
}
# These columns count every class the same where the learners aim at balanced accuracy.
BALANCED_LABELS = {
    "test_accuracy": "Balanced test accuracy",
    "test_loss": "Balanced test loss",
    "held_out_loss": "Balanced held-out log loss",
    "inner_accuracy": "Balanced inner accuracy",
}
SPREAD = "_sd"  # ends the name of a column with another's standard deviation over the splits


def plotted_columns(table: str) -> set[str]:
    """The columns of a table that curves show. Empty for a table that is no curve."""
    return {y for curve in CURVES if curve.table == table for y in curve.ys}


def label_of(column: str, aim: str) -> str:
    """A column's name for readers, given the metric that the learners aimed at."""
    labels = LABELS | BALANCED_LABELS if aim == "balanced_accuracy" else LABELS
    return labels.get(column, column.replace("_", " ").capitalize())
