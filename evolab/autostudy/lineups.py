"""Learner tables from a word or two, and the default line-up."""

import re
from typing import Any

from evolab.backbones.pretraining import DEFAULT_BACKBONE
from evolab.errors import InputError
from evolab.study.definition.declarations import declared

Tables = dict[str, dict[str, Any]]
NETWORKS = ("cnn", "resnet_boosting")
REPLICATING = ("voting", "bagging", "snapshot")
ENSEMBLE = "ensemble"


def default_lineup(images: bool) -> Tables:
    """In the order in which they are run, so that the likeliest winner finishes first."""
    features: dict[str, Any] = {"features": DEFAULT_BACKBONE} if images else {}
    tables: Tables = {"transfer": {"kind": "transfer"}} if images else {}
    tables["random_forest"] = {"kind": "random_forest"}
    tables["es_mlp"] = {"kind": "es_mlp"} | features
    if images:
        tables["cnn"] = {"kind": "cnn"}
    tables["xgboost"] = {"kind": "xgboost"} | features
    return tables | {ENSEMBLE: {"kind": "greedy_ensemble", "members": list(tables), "validation_fraction": 0.25}}


def add_learner(tables: Tables, words: str, images: bool = True) -> str:
    """Add `cnn`, `5xcnn`, `cnn+xgboost` or `stacking(cnn+xgboost)` to `tables` with its members; return its id."""
    words = words.replace(" ", "")
    wrapped = re.fullmatch(r"(\w+)\((.+)\)", words)
    kind, inner = wrapped.groups() if wrapped else ("voting", words)
    terms = [re.fullmatch(r"(?:(\d+)[x×*])?([A-Za-z][\w.:-]*)", term) for term in inner.split("+")]
    counted = [(int(term[1] or 1), term[2]) for term in terms if term]
    if len(counted) < len(terms) or not declared(kind).members:
        raise InputError(f"Cannot read the learner {words!r}. Write cnn, 5xcnn, cnn+xgboost or stacking(cnn+xgboost).")
    if not wrapped and len(counted) == 1 and counted[0][0] == 1:
        kind = counted[0][1]
        name = re.sub(r"\W", "_", re.split("[.:]", kind)[-1])
        if not declared(kind).members:
            tables.setdefault(name, {"kind": kind})
            return name
        usual = "cnn" if images else "mlp"
        counted = [(5, usual)] if kind in REPLICATING else [(1, usual), (1, "random_forest"), (1, "xgboost")]
        members = [{"of": add_learner(tables, member), "count": count} for count, member in counted]
    else:
        members = [{"of": add_learner(tables, member, images), "count": count} for count, member in counted]
        name = "_".join([kind, *(f"{m['count']}x{m['of']}" if m["count"] != 1 else str(m["of"]) for m in members)])[:64]
    tables[name] = {"kind": kind, "members": members}
    return name


def add_question(tables: Tables, first: str, second: str, images: bool) -> list[dict[str, Any]]:
    """One question, and where a single network faces other networks, its two fair controls."""
    a, b = add_learner(tables, first, images), add_learner(tables, second, images)
    questions: list[dict[str, Any]] = [{"a": a, "b": b, "primary": True}]
    rival, single = (a, b) if tables[b]["kind"] in NETWORKS else (b, a)
    parts = [member["of"] for member in tables[rival].get("members", [])] or [rival]
    if tables[single]["kind"] in NETWORKS and all(tables[part]["kind"] in NETWORKS for part in parts):
        for suffix, on, how in (("size", "parameters", "of the same size"), ("compute", "compute", "trained as long")):
            control = f"{single}_same_{suffix}"
            tables[control] = {"like": single, "match": {"learner": rival, "on": on}}
            questions.append({"ask": f"Does {rival} beat one {single} {how}?", "a": rival, "b": control})
    return questions
