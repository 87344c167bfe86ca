"""Hyperparameter search for any learner, inside its training rows: for one model, or for an ensemble.

Settings enter in generations, and climb the rungs of successive halving (Jamieson and Talwalkar 2016). An ensemble's
parents and members come from forward selection, as in neural ensemble search (Zaidi et al. 2021).
"""

import random
from collections import Counter
from dataclasses import KW_ONLY, dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from evolab.data.rows import Samples
from evolab.data.splits import Partition
from evolab.errors import InputError
from evolab.learners.adapter import as_learner
from evolab.learners.base import Learner, Training
from evolab.learners.composite import NO_ROWS, Composite, Fit, FitResult, Rounds, check_inner_splits, inner_splits
from evolab.learners.ensembles.voting import Voting
from evolab.learners.overriding import with_settings
from evolab.learners.registry import declared_by
from evolab.learners.seeds import replica_seeds
from evolab.learners.tuning import proposals
from evolab.learners.tuning.grid import Point, check_some_succeeded, cv_results, keep_search
from evolab.learners.tuning.ranking import LOG_LOSS, OBJECTIVES, Candidate, Judge
from evolab.learners.tuning.search_space import SearchSpace, declared_space, landmarks, value_of
from evolab.parameters import check_choice, check_count

SETTINGS_CHECKED = 200  # at most, for each value
GENERATIONS, LEAST_GENERATION = 4, 4
HALVING = 3  # each rung keeps one in this many candidates, and trains them this many times as long
USUAL_RUNGS = 3


@dataclass(repr=False, eq=False)
class Tuned(Composite):
    """The learner "tuned": any other learner, with its parameters searched on inner folds of the training rows.

    A setting that raises an error or diverges loses, and `tables_["tuning"]` gives the cause.

    Parameters:
        learner (default None): The learner or scikit-learn classifier to tune.
        space (default None): Maps each parameter to a list of values, or to a range {"low": ..., "high": ..., "log":
            ...}. Whole-number bounds give whole numbers. None takes the space that the learner declares, without the
            parameters that it has been given.
        method (default 'grid'): "grid" tries every combination of the lists. "random", "genetic" and "tpe" (Optuna's
            sampler) also take ranges.
        budget (default 20): The most settings that are tried, except by "grid".
        folds (default 3): The number of inner folds on which each setting is scored.
        validation_fraction (default None): Score on one held-out share of the training rows instead, which is cheaper.
        rungs (default None): The most lengths of training. Only the best third of the settings go on to the next rung,
            which is three times as long, and the last rung is a whole training. None means 3, or 1 for "grid" and for
            a learner that declares no `budget_parameter`.
        ensemble (default 1): The number of members to keep. They vote with equal weights.
        objective (default None): "accuracy", "balanced_accuracy", "macro_f1" or "log_loss". None takes the metric of
            the study or of `fit`.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        best_estimator_: The best setting, fitted on all training rows. For an ensemble, it is the "voting" of the
            members.
        member_params_: The setting of each member.
        cv_results_, best_params_, best_score_: The outcome of the search, as in scikit-learn's GridSearchCV. A setting
            has the score of its last rung, and a log loss is negated.
    """

    learner: Any = None
    space: dict[str, Any] | None = None
    method: str = "grid"
    budget: int = 20
    folds: int = 3
    _: KW_ONLY
    validation_fraction: float | None = None
    rungs: int | None = None
    ensemble: int = 1
    objective: str | None = None

    def check_parameters(self) -> None:
        """Check the settings of the search, and its space of parameters."""
        check_choice("method", self.method, ("grid", "random", "genetic", "tpe"))
        check_count("budget", self.budget)
        check_inner_splits(self.folds, self.validation_fraction)
        check_count("rungs", self.rungs, optional=True)
        check_count("ensemble", self.ensemble)
        if self.objective is not None:
            check_choice("objective", self.objective, OBJECTIVES)
        if (self.rungs or 1) > 1 and not self._can_stop_early():
            raise InputError("This learner declares no length of training, so it cannot stop early. Leave rungs out.")
        space = self._space()
        if self.space is None and self.method == "grid" and dict in map(type, space.dimensions.values()):
            raise InputError('The default space has ranges, so set method to "genetic", "tpe" or "random".')
        space.check(ranges=self.method != "grid")
        for name, values in space.ordered:
            for gene in landmarks(values):
                self._check_value(space, name, value_of(values, gene))

    def plan_rounds(self, labels: np.ndarray, groups: np.ndarray | None, seed: int, metric: str) -> Rounds:
        """A round for each rung of each generation, and a last one that fits the winners on all rows."""
        partitions = inner_splits(labels, groups, self.folds, self.validation_fraction, seed)
        judge = Judge([labels[held_out] for _, held_out in partitions], self.objective or metric, metric)
        space, stream = self._space(), random.Random(seed)
        generations, last = self._generations(), self._rung_count() - 1
        tried: list[Candidate] = []
        for number, size in enumerate(generations, 1):
            entrants = self._proposed(space, judge.ranked(tried, self.ensemble), size, stream)
            tried += entrants
            yield from self._train(entrants, 0, partitions)
            # Whole trainings are dear, so they wait until every setting has entered.
            for rung in range(1, last + 1 if number == len(generations) else last):
                places = len(tried) // HALVING**rung - sum(candidate.rung >= rung for candidate in tried)
                below = [candidate for candidate in tried if candidate.rung == rung - 1 and not candidate.problem]
                yield from self._train(judge.ranked(below, self.ensemble)[:places], rung, partitions)

        check_some_succeeded([candidate.point for candidate in tried], [candidate.problem for candidate in tried])
        top = judge.ranked(tried)[0].rung
        finalists = [candidate for candidate in tried if candidate.rung == top and not candidate.problem]
        members = judge.forward_selection(finalists, self.ensemble, repeats=True)
        self._keep_search(tried, members, judge)
        seeds = replica_seeds(seed, [0] * len(members), [isinstance(self.learner, Composite)] * len(members))
        rows = np.arange(len(labels))
        yield [Fit(0, rows, NO_ROWS, True, member.point, own) for member, own in zip(members, seeds, strict=True)]

    def most_fits(self) -> int:
        """Every place on every rung in each inner fold, and the members."""
        places = sum(self._setting_count() // HALVING**rung for rung in range(self._rung_count()))
        return places * (self.folds if self.validation_fraction is None else 1) + self.ensemble

    def workload(self, labels: np.ndarray, groups: np.ndarray) -> list[tuple[Any, dict[str, Any], float]]:
        """The setting that a search starts from stands for all others."""
        rungs, space = self._rung_count(), self._space()
        whole = sum(self._setting_count() // HALVING**rung * HALVING ** (rung + 1 - rungs) for rung in range(rungs))
        rows = self.folds - 1 if self.validation_fraction is None else 1 - self.validation_fraction
        return [(self.learner, space.point(space.start), whole * rows + self.ensemble)]

    def assemble(self, fits: list[Fit], results: list[FitResult], labels: np.ndarray, seed: int, metric: str) -> None:
        """Weigh the members equally, and count the whole search as their training."""
        self.weights_ = np.full(self.ensemble, 1 / self.ensemble)
        self._count(fits, results)

    def _fit(self, training: Training) -> None:
        members = self._fit_voters(training, [self.learner])
        self.best_estimator_ = members[0]
        if len(members) > 1:
            # Each member has divided by its own priors, so the vote is not told the metric.
            vote = Voting(members=members, prefit=True, random_state=training.seed)
            self.best_estimator_ = vote.fit(training.samples, self.classes_[training.labels])
        self.tables_ = self.best_estimator_.tables_ | self.tables_

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        return self.best_estimator_.predict_proba(samples)

    def _learned_priors(self, training: Training) -> None:
        """The best estimator has divided by its own."""

    def _space(self) -> SearchSpace:
        return SearchSpace(declared_space(as_learner(self.learner)) if self.space is None else self.space)

    def _model(self, point: Point) -> Learner:
        model = with_settings(as_learner(self.learner), point)
        model.check_parameters()
        return model

    def _check_value(self, space: SearchSpace, name: str, value: Any) -> None:
        """Refuse a value that no setting can take. One that only clashes with some others just loses there."""
        refusals: Counter[str] = Counter()
        for genome in islice(proposals.drawn(space, random.Random(0)), SETTINGS_CHECKED):
            try:
                self._model(space.point(genome) | {name: value})
                return
            except InputError as error:
                refusals[str(error)] += 1
        raise InputError(refusals.most_common(1)[0][0])

    def _can_stop_early(self) -> bool:
        return declared_by(type(self.learner)).budget_parameter is not None

    def _setting_count(self) -> int:
        size = self._space().size
        return int(size if self.method == "grid" else min(size, self.budget))

    def _rung_count(self) -> int:
        """Fewer than were asked for, if the last would have no more places than the ensemble."""
        most = self.rungs or (USUAL_RUNGS if self.method != "grid" and self._can_stop_early() else 1)
        count = 1
        while count < most and self._setting_count() // HALVING**count > self.ensemble:
            count += 1
        return count

    def _generations(self) -> list[int]:
        """How many settings enter in each generation. A method that learns nothing from results needs only one."""
        total = self._setting_count()
        count = 1 if self.method in ("grid", "random") else max(1, min(GENERATIONS, total // LEAST_GENERATION))
        return [(total + count - 1 - generation) // count for generation in range(count)]

    def _proposed(
        self, space: SearchSpace, ranked: list[Candidate], size: int, stream: random.Random
    ) -> list[Candidate]:
        """Up to `size` settings that are not among the `ranked` ones."""
        genomes, offers = [candidate.genome for candidate in ranked], proposals.drawn(space, stream)
        if self.method == "grid":
            offers = proposals.gridded(space)
        elif not genomes:
            offers = chain([space.start], offers)
        elif self.method == "genetic":
            offers = proposals.bred(genomes[: max(self.ensemble, size // 2)], stream)
        elif self.method == "tpe":
            offers = proposals.modelled(space, genomes, stream)
        # In a small space a method repeats itself, and random draws fill the generation.
        known, entrants = {repr(candidate.point) for candidate in ranked}, []
        for genome in chain(islice(offers, 3 * size), islice(proposals.drawn(space, stream), 100 * size)):
            point = space.point(genome)
            if repr(point) not in known:
                known.add(repr(point))
                entrants.append(Candidate(genome, point))
            if len(entrants) == size:
                break
        return entrants

    def _train(self, candidates: list[Candidate], rung: int, partitions: list[Partition]) -> Rounds:
        """The round that takes the candidates to `rung`, unless none of them has anything to train."""
        rungs, training = self._rung_count(), []
        for candidate in candidates:
            candidate.rung = rung
            try:
                model = self._model(candidate.point)
            except InputError as error:
                candidate.problem = str(error)
                continue
            share = HALVING ** (rung + 1 - rungs)
            shortening = model.shortened(share, len(partitions[0][0])) if rungs > 1 else {}
            if not rung or shortening != candidate.shortening:  # a very short training has one length on two rungs
                candidate.shortening = shortening
                training.append(candidate)
        if not training:
            return
        results = yield [
            Fit(0, *partition, False, candidate.point | candidate.shortening, may_fail=True)
            for candidate in training
            for partition in partitions
        ]
        for index, candidate in enumerate(training):
            own = results[index * len(partitions) : (index + 1) * len(partitions)]
            candidate.problem = next((result.problem for result in own if result.problem), "")
            if not candidate.problem:
                candidate.probabilities = np.concatenate([result.probabilities for result in own])

    def _keep_search(self, tried: list[Candidate], members: list[Candidate], judge: Judge) -> None:
        """Leave the attributes of a search, and its table: a grid's matrix if that can show all there is to say."""

        def scores(objective: str) -> np.ndarray:
            failed = [judge.worst] * len(judge.truths)
            return np.array([failed if c.problem else judge.scores(c.probabilities, objective) for c in tried]).T

        def means(objective: str, sign: int = 1) -> list[float | None]:
            found = (sign * scores(objective).mean(axis=0)).tolist()
            return [None if candidate.problem else mean for candidate, mean in zip(tried, found, strict=True)]

        points, problems = [candidate.point for candidate in tried], [candidate.problem for candidate in tried]
        ranks = {candidate: rank for rank, candidate in enumerate(judge.ranked(tried), 1)}
        results = cv_results(points, scores(judge.objective), problems, judge.worst)
        results["rank_test_score"] = np.array([ranks[candidate] for candidate in tried])
        self.tables_, self.member_params_ = {}, [member.point for member in members]
        plain = self.method == "grid" and self._rung_count() == self.ensemble == 1 and judge.objective == judge.metric
        keep_search(self, results, "grid" if plain else "tuning")
        if plain:
            return
        table = self.tables_["tuning"]
        table["inner_accuracy"] = means(judge.metric)
        if judge.objective == LOG_LOSS:
            table["held_out_loss"] = means(LOG_LOSS, -1)
        elif judge.objective != judge.metric:
            table[f"held_out_{judge.objective}"] = means(judge.objective)
        for name in members[0].shortening:
            table[f"{name}_trained"] = [candidate.shortening.get(name) for candidate in tried]
        numbers = [[str(n) for n, member in enumerate(members, 1) if member is candidate] for candidate in tried]
        table["kept_as_member"] = [", ".join(own) or None for own in numbers]
