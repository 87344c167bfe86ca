"""Huge pages for torch's large tensors, which it otherwise faults in afresh, 4 KB at a time, in every step."""

import os
from pathlib import Path


def huge_page_variables() -> dict[str, str]:
    """For a process that has not yet used torch. They change no result."""
    name = "THP_MEM_ALLOC_ENABLE"
    return {name: os.environ.get(name, "1")} if Path("/sys/kernel/mm/transparent_hugepage").exists() else {}
