"""Seeds derived from one another."""

import hashlib
from collections.abc import Sequence


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1


def replica_seed(seed: int, replica: int) -> int:
    """The first replica keeps `seed`, so an ensemble's first member is the learner fitted alone."""
    return derive_seed(seed, replica) if replica else seed


def replica_seeds(seed: int, members: Sequence[object]) -> list[int]:
    """A seed for each member; equal members are replicas and get different ones."""
    return [replica_seed(seed, list(members[:index]).count(member)) for index, member in enumerate(members)]
