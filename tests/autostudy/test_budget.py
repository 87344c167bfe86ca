from evolab.autostudy.budget import Choice, fit_budget
from evolab.autostudy.pilot import Cost


def test_a_smaller_budget_gives_up_epochs_then_rows_then_learners():
    costs = {"transfer": Cost(1, 0), "cnn": Cost(0, 10, by_epoch=True), "xgboost": Cost(0, 100)}

    def choice(seconds):
        return fit_budget(costs, 20, [2000, 2000], ["cnn", "xgboost"], seconds)

    assert choice(330) == Choice(2000, 60)
    assert choice(230) == Choice(2000, 30)
    assert (choice(120).per_class < 2000, choice(120).dropped) == (True, ())
    assert choice(30).dropped == ("xgboost",)


def test_the_points_of_a_sweep_go_together_and_before_a_control():
    costs = {"cnn": Cost(10, 0), "wide": Cost(30, 0), "wide@2": Cost(5, 0), "long@2": Cost(5, 0)}
    dropped = [fit_budget(costs, 0, [10, 10], ["wide"], time, ["wide@2", "long@2"]).dropped for time in (50, 46, 20)]
    assert dropped == [(), ("wide@2", "long@2"), ("wide@2", "long@2", "wide")]


def test_a_curve_gives_up_rows_for_its_controls_only_if_that_saves_them():
    costs = {"cnn": Cost(0, 100), "wide": Cost(0, 400)}
    ample, short = (fit_budget(costs, 0, [1000, 1000], ["wide"], time, curve=True) for time in (200, 100))
    assert (250 < ample.per_class <= 400, ample.dropped) == (True, ())
    assert (short.per_class, short.dropped) == (1000, ("wide",))
