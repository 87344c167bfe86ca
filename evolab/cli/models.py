"""Commands that take a model home."""

import re
import shlex
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evolab.cli import arguments as shared
from evolab.cli.output import check_free, show, write_csv, writing
from evolab.errors import InputError

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A file that `evolab fit` wrote.")]


@shared.reads_data
def fit(
    path: shared.DataPath,
    learner: Annotated[str, Option(metavar="ID", help="Such as transfer or 5xcnn, or an id in --study.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The file to write.")],
    study: Annotated[str | None, Option(metavar="NAME|FILE", help="Take the settings from this study.")] = None,
    budget: Annotated[
        str | None, Option(metavar="TIME", help="Shorten the training so that it ends in this time, such as 5m.")
    ] = None,
    changes: shared.Set = None,
    seed: shared.Seed = None,
    device: shared.Device = "auto",
    force: shared.Force = False,
    **reading: Any,
) -> None:
    """Fit one learner on all the training data and save it."""
    start = time.monotonic()
    from evolab.autostudy.lineups import Lineup, add_learner
    from evolab.data.load import load
    from evolab.deciding import parse_budget
    from evolab.models.fitting import fit_and_save
    from evolab.study.definition.options import Options, override_list
    from evolab.study.definition.schema import Data, Study
    from evolab.study.definition.study_file import read_study, study_from
    from evolab.study.definition.tabulating import study_table

    check_free(out, force)
    seconds = None if budget is None else parse_budget(budget)
    # A study may have thinned the data to save time; the model gets all of it.
    data = {"data": {"per_class": None, "test_per_class": None} | reading}
    options = Options(path, set=override_list(data) + (changes or []), seed=seed)
    if study:
        file = read_study(study, options)
    else:
        sys.path.append(str(Path.cwd()))  # for plug-ins
        lineup = Lineup()
        learner = add_learner(lineup, learner, images=load(path, **reading).images.ndim == 4)
        file = study_from(study_table(Study(Data(path), lineup)), Path("fit.toml"), options)
    with writing(out, force) as scratch:
        fit_and_save(file, learner, scratch, device, (seconds, start + seconds) if seconds else None)
    show(f"Saved {out}. Label new samples with: evolab predict {shlex.quote(str(out))} PATH --out labels.csv")


def predict(
    model: ModelPath,
    path: Annotated[str, Argument(help="An image, a folder, an archive, a sheet of paths, or a feature table.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="The CSV to write. [default: print it]")] = None,
    exclude: shared.Exclude = None,
    trust: shared.Trust = None,
    force: shared.Force = False,
) -> None:
    """Label new images with a saved model."""
    from evolab.models.fitting import predictions

    check_free(out, force)
    _allow_plugins(model, trust)
    rows = predictions(model, path, trust or (), exclude or ())
    write_csv(rows, out, force)
    if out:
        show(f"Wrote {len(rows) - 1:,} rows to {out}.")


@partial(shared.reads_data, without="size")  # the model decides that
def evaluate(
    models: Annotated[list[Path], Argument(metavar="MODEL [OTHER]", help="One or two files that `evolab fit` wrote.")],
    path: shared.DataPath,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Lead with this. [default: accuracy, balanced for uneven classes]")
    ] = None,
    margin: Annotated[float, Option(metavar="SHARE", help="The largest difference that does not matter.")] = 0.01,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write every mistake to this CSV.")] = None,
    trust: shared.Trust = None,
    force: shared.Force = False,
    **reading: Any,
) -> None:
    """Score a saved model on labelled data, or say which of two is better."""
    from evolab.models import evaluation
    from evolab.models.model_scores import Mistake
    from evolab.report.markup import plural

    check_free(out, force)
    _allow_plugins(models[0], trust)
    found = evaluation.evaluate(models, path, metric=metric, margin=margin, trust=trust or (), **reading)
    show(found.markdown)
    if out:
        write_csv([Mistake._fields, *found.mistakes], out, force)
        show(f"\nWrote {plural(len(found.mistakes), 'mistake')} to {out}.")


def export(
    model: ModelPath,
    out: Annotated[Path, Argument(metavar="OUT.onnx", help="The file to write.")],
    trust: shared.Trust = None,
    force: shared.Force = False,
) -> None:
    """Write a saved network, or a vote of networks, as ONNX."""
    from evolab.models.archive import read_saved
    from evolab.models.export import export_onnx

    check_free(out, force)
    _allow_plugins(model, trust)
    saved = read_saved(model, trust or ())
    with writing(out, force) as scratch:
        error = export_onnx(saved.model, scratch, saved.form)
    shape = list(saved.form.shape)
    show(f"Wrote {out}, for batches of shape {shape}. onnxruntime agrees with `predict` to {error:.0e}.")


def _allow_plugins(model: Path, trust: list[str] | None) -> None:
    for name in trust or ():
        sys.path.append(str(Path.cwd()))
        module = re.split("[.:]", name)[0]
        if not module.isidentifier() or find_spec(module) is None:
            raise InputError(f"{model} needs the module {module!r}. Install it, or run from the folder that holds it.")
