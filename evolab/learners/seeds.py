"""Seeds derived from one another."""

import hashlib
from collections.abc import Sequence


def derive_seed(*parts: object) -> int:
    """A 31-bit seed that follows from `parts` alone."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1


def replica_seeds(seed: int, members: Sequence[object], nested: Sequence[bool]) -> list[int]:
    """A seed for each member. Equal members are replicas, and get different ones.

    The first keeps `seed`, so that it is the learner fitted alone. `nested` marks members that are ensembles, whose
    own first members would otherwise repeat a sibling's.
    """
    replicas = [list(members[:index]).count(member) for index, member in enumerate(members)]
    return [derive_seed(seed, n, deep) if n else seed for n, deep in zip(replicas, nested, strict=True)]
