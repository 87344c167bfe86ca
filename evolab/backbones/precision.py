"""When a backbone may compute in bfloat16.

It may in a fit, and throughout a study's trial, where most of the work lies. A model's own predictions are float32, so
that the model in memory, its file and its ONNX export agree on every machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_BFLOAT16: ContextVar[bool] = ContextVar("bfloat16")


@contextmanager
def backbone_precision(bfloat16: bool) -> Iterator[None]:
    """The outermost of these decides, so that members and inner models follow the learner that holds them."""
    token = _BFLOAT16.set(_BFLOAT16.get(bfloat16))
    try:
        yield
    finally:
        _BFLOAT16.reset(token)


def bfloat16_allowed() -> bool:
    """True outside any learner, where a study extracts the features that its fits will read."""
    return _BFLOAT16.get(True)
