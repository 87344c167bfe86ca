"""A written report, for programs and notebooks."""

import base64
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evolab.report.advice import Advice, advise
from evolab.report.analysis import analyse
from evolab.report.folder.cost import read_latencies
from evolab.report.folder.placement import INCOMPLETE
from evolab.report.record import README, read_evidence, read_results


@dataclass(frozen=True)
class Report:
    """The report of a study, as `evolab.run` and `evolab.compare` return it. A notebook shows it with its plots.

        report = evolab.run("my_study.toml")
        print(report.markdown)
        report.tables["leaderboard"]  # a DataFrame with the scores of all learners

    Everything is read from the report's folder, so nothing here needs the data or trains a learner.

    Parameters:
        folder: The `Path` of the folder that holds README.md, results.json, the plots and the predictions.
        max_latency (default None): The seconds within which `advice` must predict one sample.
    """

    folder: Path
    max_latency: float | None = None

    @property
    def latencies(self) -> dict[str, dict[str, float]]:
        """The measured seconds to predict one sample, by protocol and learner. They vary between runs."""
        return read_latencies(self.folder)

    @cached_property
    def advice(self) -> Advice | None:
        """The `learner` to use within `max_latency`, its `loss` against the best, and both as `text`; or None."""
        if self.max_latency is None:
            return None
        return advise(analyse(read_evidence(self.folder)), self.latencies, self.max_latency)

    @cached_property
    def results(self) -> dict[str, Any]:
        """The contents of results.json, in which scores and differences are fractions.

        `results["protocols"][NAME]` holds the results of one protocol. Its "learners" give each learner's "accuracy"
        with "mean", "low" and "high". Each of its "comparisons" has "a", "b", "difference" (a minus b), "low", "high"
        and a "verdict" on a, which is "better", "worse", "equivalent" or "undecided". A protocol with sweeps also has
        their points under "sweeps", and the comparisons between those under "equal_cost".
        """
        return read_results(self.folder)

    @property
    def markdown(self) -> str:
        """The text of README.md, which is the report that people read. Its links are relative to `folder`."""
        return (self.folder / README).read_text("utf-8")

    @property
    def failures(self) -> dict[str, str]:
        """The cause of each failure, by the learner's id.

        A learner that was not run, for example because its pretrained weights are missing, is not listed.
        """
        protocols = self.results["record"]["protocols"].values()
        return {name: f["cause"] for facts in protocols for name, f in facts["failures"].items() if not f["not_run"]}

    @property
    def complete(self) -> bool:
        """False if a learner failed, or if this report was put beside an earlier one that has more results."""
        return not self.failures and not self.folder.name.endswith(INCOMPLETE)

    @cached_property
    def tables(self) -> dict[str, Any]:
        """The report's numbers as pandas DataFrames, by name.

        "leaderboard" has a row for each protocol and learner, and "comparisons" one for each comparison that the
        study asks for. The others are the tables that learners left, such as "training" and "grid", with the columns
        "protocol" and "learner" in front. A learner's table that has one of the first two names gets "own_" before it.
        """
        import pandas as pd

        rows: dict[str, list[dict[str, Any]]] = {"leaderboard": [], "comparisons": []}
        own: dict[str, list[dict[str, Any]]] = {}
        for protocol, found in self.results["protocols"].items():
            rows["comparisons"] += [{"protocol": protocol} | comparison for comparison in found["comparisons"]]
            for learner, scores in found["learners"].items():
                key = {"protocol": protocol, "learner": learner}
                facts = self.results["record"]["protocols"][protocol]["learners"][learner]
                rows["leaderboard"].append(key | scores | {name: facts[name] for name in ("parameters", "operations")})
                if ensemble := facts.get("ensemble"):
                    own.setdefault("ensemble_size", []).extend(
                        key | {"members": int(size), "test_accuracy": at["mean"], "low": at["low"], "high": at["high"]}
                        for size, at in ensemble["by_size"].items()
                    )
                for name, table in facts["tables"].items():
                    own.setdefault(name, []).extend(key | row for row in pd.DataFrame(table).to_dict("records"))
        frames = {name: pd.json_normalize(found, sep="_") for name, found in rows.items()}
        frames["leaderboard"] = frames["leaderboard"].rename(columns=lambda column: column.removesuffix("_mean"))
        return frames | {f"own_{name}" if name in frames else name: pd.DataFrame(found) for name, found in own.items()}

    def _repr_markdown_(self) -> str:
        """Plots are inlined, since a notebook cannot reach the folder."""

        def inlined(link: re.Match[str]) -> str:
            if link[1] not in self.results["files"]:
                return link[0]
            kind = "svg+xml" if link[1].endswith(".svg") else "jpeg"
            return f"](data:image/{kind};base64,{base64.b64encode((self.folder / link[1]).read_bytes()).decode()})"

        return re.sub(r"\]\(([\w./-]+\.(?:svg|jpg))\)", inlined, self.markdown)
