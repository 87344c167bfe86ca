from evolab.autostudy.lineups import add_learner, add_question, default_lineup
from evolab.study.definition.schema import Match, Members


def test_one_question_gets_its_fair_controls():
    lineup = {}
    questions = add_question(lineup, "5xcnn", "cnn", images=True)
    assert [question.b for question in questions] == ["cnn", "cnn_same_size", "cnn_same_compute"]
    assert lineup["cnn_same_size"].match == Match("voting_5xcnn", "parameters")
    assert lineup["voting_5xcnn"].sweep == {"members": [1, 2, 5]}
    assert len(add_question({}, "xgboost", "cnn", images=True)) == 1
    assert lineup[add_learner(lineup, "stacking(cnn + 2xmlp)")].members[1] == Members("mlp", 2)


def test_the_default_line_up_suits_the_kind_of_data():
    images, table = default_lineup(images=True), default_lineup(images=False)
    assert list(images) == ["transfer", "random_forest", "es_mlp", "cnn", "xgboost", "ensemble"]
    assert [member.of for member in table["ensemble"].members] == ["random_forest", "es_mlp", "xgboost"]
    assert ("features" in images["xgboost"].parameters, table["xgboost"].parameters) == (True, {})
