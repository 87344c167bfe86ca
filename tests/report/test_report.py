import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

import evolab
from benchmarks.processes import report_bytes
from evolab.report.markup import code, prose
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
QUESTION = "[[questions]]\nask = 'Is the forest better?'\na = 'forest'\nb = 'stump'\n"
BAYES = "[learners.bayes]\nkind = 'sklearn.naive_bayes:GaussianNB'\n"
HOSTILE = ["a|b", "<img src=x>", "$x$", "[x](y)", "柴犬", "`tick", "_under", r"back\|slash"]


def html(markdown):
    return MarkdownIt("commonmark").enable("table").render(markdown)


def test_the_first_screen_answers_from_the_numbers():
    report = evolab.run(write_study(QUESTION, protocol="folds = 5\nrepeats = 2"))
    found = report.results["protocols"]["cv"]
    (comparison,) = found["comparisons"]
    first_screen = report.markdown.partition("##")[0]
    assert comparison["verdict"] == "better"
    difference, low, high = (f"+{100 * comparison[key]:.1f}" for key in ("difference", "low", "high"))
    assert f"**Is the forest better?** `forest` beats `stump` by {difference[1:]} points." in first_screen
    assert f"| `forest` | `stump` | {difference} | {low} to {high} |" in first_screen
    assert report.markdown.count(low) == 1
    assert (report.results["format"], report.results["data"]["samples"], found["leaked_fraction"]) == (4, 60, 0)
    assert "Top-5" not in report.markdown
    assert not any(str(Path.cwd()).encode() in content for content in report_bytes(report.folder).values())
    assert "Is the forest better?" in Path("reports/README.md").read_text()
    for link in re.findall(r"\]\(([^)]+)\)", report.markdown):
        assert (report.folder / link).exists(), link


def test_the_papers_protocol_is_flagged_with_its_measured_leak(stripes):
    np.savez("data.npz", x=stripes[0], y=np.random.default_rng(0).permutation(stripes[1]))
    memory = "[learners.memory]\nkind = 'sklearn.neighbors:KNeighborsClassifier'\nn_neighbors = 1\n"
    report = evolab.run(write_study(memory + "[protocols.paper]\nkind = 'duplicated'"), only="memory")
    paper, honest = (report.results["protocols"][name] for name in ("paper", "cv"))
    assert 0.7 < paper["leaked_fraction"] < 0.9
    assert paper["learners"]["memory"]["accuracy_on_leaked"] == 1
    assert honest["learners"]["memory"]["accuracy"]["mean"] < 0.5
    assert f"{100 * paper['leaked_fraction']:.1f}% of its test images are also training images" in report.markdown


def test_copies_across_the_users_own_split_are_named_and_not_scored(stripes):
    images, labels = stripes
    wrong = (labels[45:] + 1) % 3
    test = {"x_test": np.r_[images[:5], images[45:]], "y_test": np.r_[labels[:5], wrong]}
    np.savez("data.npz", x_train=images[:45], y_train=labels[:45], **test)
    report = evolab.run(write_study(BAYES, protocol="seeds = 2"), only="bayes")
    found = report.results["protocols"]["cv"]
    assert (found["leaked_fraction"], found["learners"]["bayes"]["accuracy"]["mean"]) == (0.25, 0)
    assert "is in training for 5 test images" in report.markdown
    assert "| 25.0% |" in report.markdown


def test_imbalanced_data_leads_with_balanced_accuracy(stripes):
    rows = np.r_[np.flatnonzero(stripes[1] == 0), 1, 4, 7, 10]
    np.savez("data.npz", x=stripes[0][rows], y=stripes[1][rows])
    report = evolab.run(
        write_study("[learners.lazy]\nkind = 'sklearn.dummy:DummyClassifier'\nstrategy = 'most_frequent'\n" + QUESTION)
    )
    lazy = report.results["protocols"]["cv"]["learners"]["lazy"]
    assert (lazy["balanced_accuracy"]["mean"], round(lazy["accuracy"]["mean"], 3)) == (0.5, 0.833)
    assert "| Learner | Balanced accuracy |" in report.markdown
    assert report.results["protocols"]["cv"]["comparisons"][0]["metric"] == "balanced_accuracy"


def test_a_wrong_label_is_named(stripes):
    labels = stripes[1].copy()
    labels[7] = 0
    np.savez("data.npz", x=stripes[0], y=labels)
    report = evolab.run(
        write_study("[learners.linear]\nkind = 'sklearn.linear_model:LogisticRegression'"), only="linear"
    )
    assert re.findall(r"- `(.*)` is labelled `0` and predicted `1`", report.markdown) == [
        evolab.load("data.npz").names[7]
    ]


def test_hostile_names_stay_text_in_tables_and_plots(stripes):
    np.savez("data.npz", x=stripes[0], y=np.array(HOSTILE)[np.arange(60) % len(HOSTILE)])
    ask = "<script>$a$ | @you [x](y)"
    report = evolab.run(write_study(QUESTION.replace("Is the forest better?", ask)), set={"title": ask})
    page = html(report.markdown)
    assert not re.search('<script|<img src=x|href="y"', page)
    plots = [ElementTree.parse(report.folder / f"plots/{name}.svg") for name in ("cv/confusion", "differences")]
    for name in HOSTILE:
        assert f"<td><code>{name.replace('<', '&lt;').replace('>', '&gt;')}</code></td>" in page
    confusion, differences = ({text.strip() for text in plot.getroot().itertext()} for plot in plots)
    assert confusion >= set(HOSTILE)
    assert ask in differences


@pytest.mark.parametrize("text", ["*a* _b_ `c`", "# x", "- y", "a\nb", "&amp; ~~z~~", "![i](u)", "\\"])
def test_prose_and_code_render_as_their_text(text):
    def rendered(markdown):
        return "".join(ElementTree.fromstring(html(markdown)).itertext())

    assert rendered(prose(text)) == text.replace("\n", " ")
    assert rendered(code(text)) == text.replace("\n", "\\n")


def test_changing_one_learner_leaves_the_others_lines_and_files_alone():
    folder = evolab.run(write_study(BAYES)).folder
    before = report_bytes(folder)
    evolab.run(write_study("max_features = 1\n" + BAYES))
    after = report_bytes(folder)
    assert {name for name in before if before[name] != after[name]} == {
        "README.md",
        "results.json",
        "predictions/cv/stump.npz",
        "plots/cv/stump.importance.svg",
        "plots/differences.svg",
    }
    changed = set(before["README.md"].decode().splitlines()) - set(after["README.md"].decode().splitlines())
    assert changed
    assert all("`stump`" in line or "has the highest" in line for line in changed)


def test_two_hundred_classes_stay_readable():
    rng = np.random.default_rng(0)
    np.savez("data.npz", x=rng.integers(256, size=(600, 8, 8, 1), dtype=np.uint8), y=np.arange(600) % 200)
    report = evolab.run(write_study(), only="forest")
    assert "The 16 most confused classes" in report.markdown
    assert "Top-5" in report.markdown
    assert len(report.markdown.splitlines()) < 130
    assert sum(map(len, report_bytes(report.folder).values())) < 300_000


def test_pictures_appear_only_on_request():
    write_study("[learners.cnn]\nwidth = 2\nepochs = 1\nlearning_rate = 0", protocol="folds = 2")
    assert not (evolab.run("s", only="cnn").folder / "pictures").exists()
    report = evolab.run("s", only="cnn", set={"report": {"gallery": True, "activations": True}})
    shown = re.findall(r"\((pictures/\S+jpg)\)", report.markdown)
    assert len(shown) == 12 + 1
    assert all((report.folder / path).is_file() for path in shown)
    assert (report.folder / "curves/cv/cnn.training.csv").read_text().startswith("epoch,train_loss,train_accuracy,test")


def test_an_undertrained_control_is_pointed_out():
    body = "[learners.cnn]\nwidth = 2\nepochs = 1\nlearning_rate = 0\n[[questions]]\na = 'forest'\nb = 'cnn'"
    assert "`cnn` looks undertrained" in evolab.run(write_study(body)).markdown


def test_the_primary_question_stands_alone_and_is_confirmed_on_the_sealed_rows():
    others = "[[questions]]\na = ['forest', 'stump']\nb = 'bayes'"
    write_study(BAYES + QUESTION + "primary = true\n" + others, data="'data.npz'\nsealed = 0.25")
    explored, confirmed = evolab.run("s"), evolab.run("s", confirm=True)
    assert [c["level"] for c in explored.results["protocols"]["cv"]["comparisons"]] == [0.95, 0.975, 0.975]
    sealed = 60 - sum(explored.results["record"]["protocols"]["cv"]["test_sizes"])
    assert confirmed.folder.name == "s.confirm"
    assert confirmed.results["record"]["protocols"]["confirm"]["test_sizes"] == [sealed] * 3
    assert list(confirmed.results["protocols"]["confirm"]["learners"]) == ["forest", "stump"]


def test_a_report_shows_itself_and_gives_data_frames():
    report = evolab.run(write_study(QUESTION), set={"learners.forest.grid": {"max_depth": [1, None]}})
    assert report.tables["leaderboard"].set_index("learner").accuracy["forest"] > 0.8
    assert report.tables["grid"].max_depth.tolist() == ["1", "none"]
    assert len(report.tables["comparisons"]) == 1
    assert "](data:image/svg+xml;base64," in report._repr_markdown_()
    assert "`forest` tried 2 settings, while `stump` tried 1 setting" in report.markdown
    assert "--set 'learners.forest.grid.max_depth=[1, \"None\"]'" in report.markdown
    assert json.loads((report.folder / "results.json").read_text()) == report.results


def test_a_run_of_another_size_leaves_the_full_report_alone():
    write_study()
    changes = [{}, {"data.per_class": 9}, {"protocols.cv.folds": 2}]
    assert [evolab.run("s", set=change).folder.name for change in changes] == ["s", "s.per_class-9", "s.folds-2"]


def test_an_ensemble_that_only_ties_with_its_member_is_not_advised():
    vote = "[learners.vote]\nkind = 'voting'\nmembers = ['many', 'stump']\nweights = [99, 1]\n"
    write_study(vote + "[learners.many]\nkind = 'random_forest'\nn_estimators = 30")
    found = evolab.run("s", only="vote,many").results["protocols"]["cv"]
    assert (found["best"], found["advised"]) == ("vote", "many")
