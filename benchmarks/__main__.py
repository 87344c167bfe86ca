"""`python -m benchmarks [NAME ...]` prints a markdown table of each job beside its peer.

Its exit status is 1 if a job failed, or gave a worse result than its peer.
"""

import os
import subprocess
import sys
from importlib import import_module

from benchmarks.measure import Measurement

JOBS = (
    "evolution",
    "bbob",
    "mlp",
    "neuroevolution",
    "trees",
    "cnn",
    "cifar",
    "tuning",
    "transfer",
    "loading",
    "audit",
    "commands",
    "learners",
    "imbalance",
    "gate",
    "scale",
    "trees_large",
)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "not measured"
    return f"{1000 * seconds:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s" if seconds < 100 else f"{seconds:.0f} s"


def row(found: Measurement) -> str:
    ratio = found.peer_seconds / found.seconds if found.peer_seconds and found.seconds else None
    missed = False
    if found.target.endswith("x") and ratio:
        missed = ratio < float(found.target[:-1])
    elif found.target.endswith(" s") and found.seconds:
        missed = found.seconds > float(found.target[:-2])
    peer = f"{found.peer}: {duration(found.peer_seconds)}" if found.peer_seconds else found.peer
    cells = [
        found.job,
        duration(found.seconds),
        peer,
        f"{ratio:.1f}x" if ratio else "",
        found.target + " **missed**" * missed,
    ]
    result = found.quality or "needs a CUDA GPU" * (found.seconds is None)
    result += " **not as good**" * (not found.as_good)
    if found.capture_seconds:
        result += f"; graph capture took {duration(found.capture_seconds)}"
    return f"| {' | '.join([*cells, result])} |"


def main(names: list[str]) -> None:
    if unknown := set(names) - {*JOBS}:
        print(f"Unknown benchmark {', '.join(unknown)}. Choose from: {', '.join(JOBS)}.", file=sys.stderr)
        sys.exit(2)
    if "EVOLAB_BENCHMARK_CHILD" in os.environ:
        worse = False
        for found in import_module(f"benchmarks.{names[0]}").run():
            print(row(found), flush=True)
            worse |= not found.as_good
        sys.exit(int(worse))
    print("| Job | evolab | Peer | Ratio | Target | Result |\n|---|--:|---|--:|--:|---|", flush=True)
    # A process each, so that no job inherits another's thread settings or warm caches.
    child = os.environ | {"EVOLAB_BENCHMARK_CHILD": "1"}
    statuses = [
        subprocess.run([sys.executable, "-m", "benchmarks", name], env=child).returncode for name in names or JOBS
    ]
    sys.exit(any(statuses))


if __name__ == "__main__":
    main(sys.argv[1:])
