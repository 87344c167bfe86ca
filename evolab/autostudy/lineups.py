"""Learner tables from a word or two, and the default line-up."""

import re

from msgspec.structs import replace

from evolab.errors import InputError
from evolab.learners.registry import LEARNERS, PLAIN_VOTE, plugins, usual_members
from evolab.study.definition.declarations import declared
from evolab.study.definition.schema import LearnerTable, Match, Members, Question
from evolab.study.definition.sweeps import MEMBERS
from evolab.study.progress import say

Lineup = dict[str, LearnerTable]
"""Learners by their ids in a study."""


def default_lineup(images: bool) -> Lineup:
    """The learners that declare a place in it, in their order, so that the likeliest winner finishes first."""
    declarations = {}
    for kind in [*LEARNERS, *plugins()]:
        try:
            declarations[kind] = declared(kind)
        except InputError as error:  # nobody has asked for it
            say(f"The installed plug-in {kind!r} is left out. {error}")
    places = {kind: own.lineup for kind, own in declarations.items() if own.lineup and (images or not own.needs_images)}
    lineup: Lineup = {}
    for kind, place in sorted(places.items(), key=lambda item: item[1].order):
        parameters = place.parameters | (place.image_parameters if images else {})
        members = [Members(name) for name in lineup] if declarations[kind].members else []
        lineup[place.name or kind] = LearnerTable(kind, parameters, members)
    return lineup


def add_learner(lineup: Lineup, words: str, images: bool = True) -> str:
    """Add `cnn`, `5xcnn`, `cnn+xgboost` or `stacking(cnn+xgboost)` to `lineup` with its members; return its id."""
    words = words.replace(" ", "")
    wrapped = re.fullmatch(r"(\w+)\((.+)\)", words)
    kind, inner = wrapped.groups() if wrapped else (PLAIN_VOTE, words)
    terms = [re.fullmatch(r"(?:(\d+)[x×*])?([A-Za-z][\w.:-]*)", term) for term in inner.split("+")]
    counted = [(int(term[1] or 1), term[2]) for term in terms if term]
    if len(counted) < len(terms) or not declared(kind).members:
        raise InputError(f"Cannot read the learner {words!r}. Write cnn, 5xcnn, cnn+xgboost or stacking(cnn+xgboost).")
    alone = not wrapped and len(counted) == 1 and counted[0][0] == 1
    if alone:
        kind = counted[0][1]
        counted = usual_members(kind, images) if declared(kind).members else []
    members = [Members(add_learner(lineup, member, images), count) for count, member in counted]
    if alone:
        name = re.sub(r"\W", "_", re.split("[.:]", kind)[-1])
    else:
        name = "_".join([kind, *(f"{m.count}x{m.of}" if m.count != 1 else m.of for m in members)])[:64]
    lineup.setdefault(name, LearnerTable(kind, members=members))
    return name


def add_question(lineup: Lineup, first: str, second: str, images: bool) -> list[Question]:
    """One question, and where a single network faces other networks, its fair controls.

    A vote of equal networks is also swept, by halving its members down to one. The controls follow it, and their
    further points cost less than they do themselves.
    """

    def is_network(name: str) -> bool:
        own = declared(lineup[name].kind)
        return bool(own.size_parameter or own.compute_parameter)

    a, b = add_learner(lineup, first, images), add_learner(lineup, second, images)
    questions = [Question(a, b, primary=True)]
    rival, single = (a, b) if is_network(b) else (b, a)
    parts = [member.of for member in lineup[rival].members] or [rival]
    if not all(map(is_network, parts)):
        return questions
    vote = lineup[rival]
    if vote.kind == PLAIN_VOTE and len(vote.members) == 1 and (count := vote.members[0].count) > 1:
        halved = [count >> times for times in reversed(range(count.bit_length()))]
        lineup[rival] = replace(vote, sweep={MEMBERS: halved})
    own = declared(lineup[single].kind)
    controls = [
        (own.size_parameter, f"{single}_same_size", Match(rival, "parameters"), "of the same size"),
        (own.compute_parameter, f"{single}_same_compute", Match(rival, "compute"), "trained as long"),
    ]
    for parameter, control, match, how in controls:
        if parameter:
            lineup[control] = replace(lineup[single], like=single, match=match)
            questions.append(Question(rival, control, ask=f"Does {rival} beat one {single} {how}?"))
    return questions
