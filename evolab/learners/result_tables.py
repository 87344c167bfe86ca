"""The tables that the built-in learners leave. A plug-in that leaves the same columns may declare them too."""

from evolab.learners.declaration import Axis, Plot, ResultTable

# These two mean the same for every learner that leaves them.
TRAINING = "training"  # a row for each "epoch", "step" or "generation", with "train_accuracy", "seconds" and the like
INPUT = "input"  # one row, with the "height" and "width" at which the images were read, and the share of "flips"

TEST_ACCURACY = Axis("test_accuracy", "Test accuracy", "Balanced test accuracy")
TEST_LOSS = Axis("test_loss", "Test loss", "Balanced test loss")
TRAIN_ACCURACY = Axis("train_accuracy", "Training accuracy")
TRAIN_LOSS = Axis("train_loss", "Training loss")
INNER_ACCURACY = Axis("inner_accuracy", "Inner accuracy", "Balanced inner accuracy")
HELD_OUT_LOSS = Axis("held_out_loss", "Held-out log loss", "Balanced held-out log loss")
SELECTION_LOSS = Axis("held_out_loss", "Held-out loss of the objective")
OPERATIONS = Axis("operations", "Operations")
EVALUATIONS, BEST_LOSS = Axis("evaluations", "Evaluations"), Axis("best_loss", "Best training loss")

_SEARCH = Plot("search", "Convergence of the search", EVALUATIONS, (BEST_LOSS,))
_STEPS = Plot("steps", "Gradient descent, by step", Axis("step", "Step"), (TEST_ACCURACY, TRAIN_LOSS))
_GENERATIONS = Plot(
    "generations", "Evolved networks, by generation", Axis("generation", "Generation"), (TEST_ACCURACY, TRAIN_ACCURACY)
)
_EPOCHS = Plot(
    "epochs", "Training by epoch", Axis("epoch", "Epoch"), (TEST_ACCURACY, TRAIN_ACCURACY, TEST_LOSS, TRAIN_LOSS)
)
_SIZES = Plot("ensemble_size", "Test {metric} against ensemble size", Axis("members", "Members"), (TEST_ACCURACY,))
_EXITS = Plot("early_exit", "Early exit: {metric} against compute", OPERATIONS, (TEST_ACCURACY,))
_FRONT = Plot("pareto", "Pareto front of loss and cost, on the first split", OPERATIONS, (SELECTION_LOSS,))
_GRID = Plot("grid", "{metric} (%) in the inner folds of its grid search", kind="grid")
_PIXELS = Plot("importance", "feature importance of each pixel", kind="pixels")

SEARCH = ResultTable("search", plot=_SEARCH, order=1)
STEPS = ResultTable(TRAINING, plot=_STEPS, order=2)
GENERATIONS = ResultTable(TRAINING, plot=_GENERATIONS, order=2)
EPOCHS = ResultTable(TRAINING, plot=_EPOCHS, order=3)
ENSEMBLE_SIZE = ResultTable("ensemble_size", plot=_SIZES, order=4)  # in reports of formats 1 to 3
EARLY_EXIT = ResultTable("early_exit", plot=_EXITS, order=5)
HEADS = ResultTable("heads", "Score of each head", order=6, headings=(TEST_ACCURACY,))
MEMBERS = ResultTable(
    "members",
    "Members (disagreement is the share of test images on which a member and another differ)",
    order=7,
    headings=(TEST_ACCURACY,),
)
STAGES = ResultTable(
    "stages",
    "Stages of the cascade, with their shares of the test images",
    order=8,
    headings=(Axis("run_share", "Runs for"), Axis("answered_share", "Answers")),
)
OUT_OF_BAG = ResultTable("out_of_bag", "Out-of-bag score", order=8)
TEMPERATURE = ResultTable("temperature", "Temperature chosen on held-out training rows", order=8)
PARETO = ResultTable(
    "pareto",
    "Pareto front on the first split",
    _FRONT,
    first_split_only=True,
    order=9,
    headings=(SELECTION_LOSS, INNER_ACCURACY),
)
TUNING = ResultTable(
    "tuning",
    "Settings tried on the first split",
    first_split_only=True,
    lists_candidates=True,
    order=10,
    headings=(INNER_ACCURACY, HELD_OUT_LOSS, Axis("held_out_macro_f1", "Held-out macro F1")),
)
BACKBONE = ResultTable("backbone", "Backbone", order=20)
GRID = ResultTable("grid", plot=_GRID, lists_candidates=True, order=21)
IMPORTANCE = ResultTable("importance", plot=_PIXELS, order=22)
