"""The words that name a subject in a column, a folder or a file's name, and when two of its ids are the same."""

import re

# Wider units come first, since a sealed hold-out goes by the first column.
PEOPLE = ("household", "patient", "mrn", "pid", "subject", "subj", "participant", "person", "individual", "donor")
SAMPLES = ("specimen", "slide", "lesion", "video")
SUBJECTS = (*PEOPLE, *SAMPLES)

_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")


def id_key(value: str) -> str:
    """Equal for the spellings of one id. Spreadsheets turn 007 into 7, and pandas turns that into 7.0."""
    number = _WHOLE_NUMBER.fullmatch(value)
    return number[1] if number else value.casefold()
