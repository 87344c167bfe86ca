import re

import pytest
from markdown_it import MarkdownIt

from tests.manual.reader import Reader
from tests.manual.samples import FENCED, PAGES, ROOT, read_samples

TUTORIAL = ROOT / "docs/tutorial.md"
BROKEN = [
    ("python", 'evolab.learner("mlp")', "name 'evolab' is not defined"),
    ("python", 'import evolab\nevolab.learner("mlp").fit(data.images, data.labels)', "name 'data' is not defined"),
    ("python", "def layer():\n    return nn.ReLU()", "never defines ['nn']"),
    ("python", 'import evolab\nevolab.learner("mlp", steps=9.5).fit([[0], [1]], [0, 1])', "steps"),
    ("toml", "[learners.cnn]\nepoch = 3", "Did you mean 'epochs'?"),
    ("toml", '[project.entry-points."evolab.learners"]\nmine = "absent:Mine"', "Cannot import"),
    ("toml", '[project.entry-points."evolab.learner"]\nsvm = "sklearn.svm:SVC"', "evolab.learners"),
    ("sh", "evolab cache --purne", "No such option"),
    ("sh", "evolab new mine\nevolab new \\\n  mine", "exited with 2"),
    ("toml", '[learners.transfer]\nbackbone = "resnet81"', "Unknown backbone"),
    ("sh", "evolab study es_dogs --ray local --job 2", "No such option"),
    ("sh", "evolab new mine  # exits with 1", "exited with 0"),
    ("sh", "evolab new mine\n```\n```output\nSaved studies/mine.toml. [...]", "printed something else"),
    ("sh", "evolab new mine\n```\n```output\nWrote studies/mine.toml.", "printed something else"),
    ("sh", "evolab new mine\n```\n```diff\n# studies/mine.toml\n-folds = 6", "does not fit"),
    ("sh", "make tests", "no such target"),
    ("sh", 'pip install ".[onxx]"', "no such extra"),
    ("sh", "evolb list", "Nothing checks this command"),
    ("bash", "evolab list", "Nothing checks a block of bash"),
    ("", "evolab list", "Name this block's language"),
]


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL and read_samples(page)], ids=name)
def test_the_samples_of_a_page_run_in_order(reader, page):
    reader.follow(page)


def test_the_tutorial_runs_at_full_size_from_an_empty_folder(project, cli, in_process, no_network):
    Reader(cli, provide=lambda text, run: None).follow(TUTORIAL)


def test_every_block_that_markdown_shows_is_found():
    for page in PAGES:
        markdown = page.read_text("utf-8")
        shown = [token.info for token in MarkdownIt().parse(markdown) if token.type in ("fence", "code_block")]
        assert [block["language"] for block in FENCED.finditer(markdown)] == shown, name(page)


@pytest.mark.parametrize(("language", "text", "complaint"), BROKEN)
def test_a_broken_sample_fails(reader, project, language, text, complaint):
    page = project / "page.md"
    page.write_text(f"# Page\n\n```{language}\n{text}\n```\n")
    with pytest.raises(Exception, match=re.escape(complaint)) as failure:
        reader.follow(page)
    assert f"{page}:" in failure.value.__notes__[-1]
