"""JSON and JSON Lines files as the rows of a sheet."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evolab.data.readers.arrays import label_text
from evolab.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def json_rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    """The keys as a header, then a numbered row for each object. A map of paths to labels is read too."""
    try:
        text = file.read_text("utf-8-sig")
        is_whole = file.suffix.lower() == ".json"
        content = json.loads(text) if is_whole else [json.loads(line) for line in text.split("\n") if line.strip()]
        if isinstance(content, dict) and all(isinstance(label, str | int) for label in content.values()):
            content = [{"path": path, "label": label} for path, label in content.items()]
        records = [_label_studio_task(item) if {"data", "annotations"} <= item.keys() else item for item in content]
    except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
        raise InputError(
            f"{file.name} is not JSON with one object an image, such as "
            '{"file_name": "1.jpg", "label": "cat"}. Export the labels as CSV instead.'
        ) from None
    header = list(dict.fromkeys(key for record in records for key in record))
    yield 0, header
    for number, record in enumerate(records, 1):
        yield number, [_cell(record.get(key)) for key in header]


def _label_studio_task(task: dict[str, Any]) -> dict[str, Any]:
    """Its data, and what was chosen for each question, as in Label Studio's CSV."""
    answers: dict[str, list[str]] = {}
    for annotation in task["annotations"]:
        if not annotation.get("was_cancelled"):
            for result in annotation["result"]:
                if "choices" in result["value"]:
                    answers.setdefault(result["from_name"], []).extend(result["value"]["choices"])
    return task["data"] | {question: sorted(set(choices)) for question, choices in answers.items()}


def _cell(value: Any) -> str:
    if isinstance(value, dict) and "choices" in value:
        value = value["choices"]
    return "|".join(map(label_text, value)) if isinstance(value, list) else label_text(value)
