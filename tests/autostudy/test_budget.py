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
