"""How each method of search proposes settings, given the genomes so far from the best to the worst."""

import random
from collections.abc import Iterator
from itertools import product

from evolab.evolve.genetic import Genome, children
from evolab.learners.tuning.search_space import SearchSpace, landmarks, place_of


def gridded(space: SearchSpace) -> Iterator[Genome]:
    """Every combination of the lists, in the order of scikit-learn's ParameterGrid."""
    return product(*(landmarks(values) for _, values in space.ordered))


def drawn(space: SearchSpace, stream: random.Random) -> Iterator[Genome]:
    """Uniform draws, without end."""
    while True:
        yield tuple(stream.random() for _ in space.dimensions)


def bred(parents: list[Genome], stream: random.Random) -> Iterator[Genome]:
    """Mutated crosses of the winners of tournaments, without end."""
    while True:
        yield from children(parents, stream)


def modelled(space: SearchSpace, ranked: list[Genome], stream: random.Random) -> Iterator[Genome]:
    """The proposals of Optuna's TPE, without end. It is told ranks, since scores on different rungs do not compare."""
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    distributions: dict[str, BaseDistribution] = {
        name: FloatDistribution(0, 1) if isinstance(values, dict) else CategoricalDistribution(landmarks(values))
        for name, values in space.ordered
    }
    sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=stream.getrandbits(32))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it would announce each study
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    # TPE gives its latest trials the most weight.
    for rank, genome in reversed(list(enumerate(ranked))):
        genes = {
            name: gene if isinstance(values, dict) else landmarks(values)[place_of(values, gene)]
            for (name, values), gene in zip(space.ordered, genome, strict=True)
        }
        study.add_trial(optuna.trial.create_trial(params=genes, distributions=distributions, value=rank))
    while True:
        genes = study.ask(distributions).params
        yield tuple(genes[name] for name in distributions)
