"""The recipe's constants were chosen on Fashion-MNIST. CIFAR-10 and MNIST only report on them."""

from benchmarks.statistics.populations import Population
from benchmarks.statistics.studies import Case

SHARES = (0.65, 0.2, 0.1, 0.05)


def classical_cases(data: str, easy: tuple[int, ...], skewed: tuple[int, ...]) -> list[Case]:
    """`easy` are the classes that learners tell apart best, and `skewed` those that get unequal shares."""
    plain, two = Population(data), Population(data, easy)
    grouped, imbalanced = Population(data, skewed, grouped=True), Population(data, skewed, SHARES)
    return [
        Case("100 images", plain, "classical", "folds", 100, (1, 2)),
        Case("300 images", plain, "classical", "folds", 300, (1, 2, 16)),
        Case("2,000 images", plain, "classical", "folds", 2000, (1, 2)),
        Case("two classes, 600 images", two, "classical", "folds", 600, (1, 2)),
        Case("100 groups of 4", grouped, "classical", "folds", 400, (1, 2)),
        Case("imbalanced, 400 images", imbalanced, "classical", "folds", 400, (1, 2)),
        Case("300 test images", plain, "classical", "seeds", 300, (3,), count=1000),
        Case("3,000 test images", plain, "classical", "seeds", 3000, (3, 48), count=600),
        Case("two classes, 1,000 test images", two, "classical", "seeds", 1000, (3,), count=1000),
        Case("700 test images", plain, "classical", "draws", 700, (3, 10), count=1000, trained=100),
        Case("175 test groups of 4", grouped, "classical", "draws", 700, (10,), count=1000),
        Case("imbalanced, 700 test images", imbalanced, "classical", "draws", 700, (10,), count=1000),
    ]


TUNING = [
    *classical_cases("fashion_mnist", easy=(1, 8), skewed=(0, 2, 4, 6)),
    Case("200 images", Population("fashion_mnist"), "evolab", "folds", 200, (1,), count=200),
]
REPORTED = [
    *classical_cases("cifar10", easy=(6, 8), skewed=(0, 1, 6, 7)),
    *classical_cases("mnist", easy=(0, 1), skewed=(3, 5, 8, 9)),
    Case("200 images", Population("cifar10"), "evolab", "folds", 200, (1,), count=200),
    Case("200 images", Population("mnist"), "evolab", "folds", 200, (1, 2), count=200),
    Case("1,000 test images", Population("mnist"), "evolab", "seeds", 1000, (3, 48), count=1000),
    Case("700 test images", Population("cifar10"), "evolab", "draws", 700, (3, 10, 48), count=600, trained=100),
]
