"""A written report, for programs and notebooks."""

import base64
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evolab.report.folder.placement import INCOMPLETE
from evolab.report.record import read_results


@dataclass(frozen=True)
class Report:
    """The report in `folder`. A notebook shows it with its plots."""

    folder: Path

    @cached_property
    def results(self) -> dict[str, Any]:
        """The contents of results.json."""
        return read_results(self.folder)

    @property
    def markdown(self) -> str:
        """The text of README.md."""
        return (self.folder / "README.md").read_text("utf-8")

    @property
    def failures(self) -> dict[str, str]:
        """The cause for each learner that failed. One that was not run has not failed."""
        protocols = self.results["record"]["protocols"].values()
        return {name: f["cause"] for facts in protocols for name, f in facts["failures"].items() if not f["not_run"]}

    @property
    def complete(self) -> bool:
        """False if a learner failed, or if the report lies beside one that has more."""
        return not self.failures and not self.folder.name.endswith(INCOMPLETE)

    @cached_property
    def tables(self) -> dict[str, Any]:
        """DataFrames: "leaderboard", "comparisons", and the learners' own, such as "training" and "grid"."""
        import pandas as pd

        rows: dict[str, list[dict[str, Any]]] = {"leaderboard": [], "comparisons": []}
        for protocol, found in self.results["protocols"].items():
            rows["comparisons"] += [{"protocol": protocol} | comparison for comparison in found["comparisons"]]
            for learner, scores in found["learners"].items():
                key = {"protocol": protocol, "learner": learner}
                facts = dict(self.results["record"]["protocols"][protocol]["learners"][learner])
                rows["leaderboard"].append(key | scores | {name: facts[name] for name in ("parameters", "operations")})
                for name, table in facts["tables"].items():
                    rows.setdefault(name, []).extend(key | row for row in pd.DataFrame(table).to_dict("records"))
        frames = {name: pd.json_normalize(found, sep="_") for name, found in rows.items()}
        return {name: frame.rename(columns=lambda c: c.removesuffix("_mean")) for name, frame in frames.items()}

    def _repr_markdown_(self) -> str:
        """Plots are inlined, since a notebook cannot reach the folder."""

        def inlined(link: re.Match[str]) -> str:
            if link[1] not in self.results["files"]:
                return link[0]
            kind = "svg+xml" if link[1].endswith(".svg") else "jpeg"
            return f"](data:image/{kind};base64,{base64.b64encode((self.folder / link[1]).read_bytes()).decode()})"

        return re.sub(r"\]\(([\w./-]+\.(?:svg|jpg))\)", inlined, self.markdown)
