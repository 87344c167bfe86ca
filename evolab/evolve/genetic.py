"""DEAP's genetic algorithms over the unit cube, repeatable from a seed."""

import random
import threading
from collections.abc import Callable, Sequence
from typing import Any

Genome = tuple[float, ...]
_GLOBAL_RANDOM = threading.Lock()


def genetic_search(
    losses: Callable[[Genome], tuple[float, ...]],
    first: Sequence[Genome],
    generations: int,
    seed: int,
) -> dict[Genome, tuple[float, ...]]:
    """Evolve the population `first` under NSGA-II selection, which for one loss keeps the best.

    Returns every genome tried with its losses, in order. Losses must be finite: DEAP cannot rank a NaN.
    """
    from deap import base, tools

    tried = {genome: losses(genome) for genome in first}
    fitness = type("Fitness", (base.Fitness,), {"weights": (-1.0,) * len(tried[first[0]])})

    class Individual(tuple):
        fitness: Any

    def individual(genome: Genome) -> Individual:
        if genome not in tried:
            tried[genome] = losses(genome)
        made = Individual(genome)
        made.fitness = fitness(tried[genome])
        return made

    population = [individual(genome) for genome in first]
    stream = random.Random(seed)
    for _ in range(generations):
        offspring = [individual(child) for child in children(population, stream)]
        population = tools.selNSGA2(population + offspring, len(first))
    return tried


def children(population: Sequence[Genome], stream: random.Random) -> list[Genome]:
    """As many mutated crosses as the population has members, which must be in order from the best to the worst."""
    from deap import tools

    # DEAP draws from the global generator, so it is borrowed and handed back as it was.
    with _GLOBAL_RANDOM:
        borrowed = random.getstate()
        random.seed(stream.getrandbits(64))
        try:
            made = []
            for _ in population:
                winners = [min(random.choices(range(len(population)), k=2)) for _ in range(2)]
                mother, father = (list(population[winner]) for winner in winners)
                child, _ = tools.cxUniform(mother, father, 0.5)
                tools.mutPolynomialBounded(child, eta=2.0, low=0.0, up=1.0, indpb=max(0.2, 1 / len(child)))
                made.append(tuple(child))
            return made
        finally:
            random.setstate(borrowed)
