"""A study file, and the rows and runs that it asks for. docs/studies.md is its manual."""

import math
from collections.abc import Iterator, Sized
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from bearingd.core.windows import Preprocessing
from bearingd.errors import InputError
from bearingd.models import DEFAULT_MODEL
from bearingd.service.tables import Count, File, Table, as_word
from bearingd.tomlfile import describe, read_toml
from bearingd_trainer.architectures import architecture
from bearingd_trainer.datasets.source import Source
from bearingd_trainer.evaluate.classifiers import METHODS, TIME
from bearingd_trainer.recipe import Job, Recipe
from bearingd_trainer.shrinking import AS_TRAINED, Shrinking
from bearingd_trainer.study.runs import (
    ATTENTION,
    COSTS,
    LONG_STEP,
    STEP,
    TIMED,
    Pretraining,
    Run,
    Training,
)

TESTS = (*METHODS, ATTENTION, *TIMED)
MAX_RUNS = 100_000
TOKEN_FRACTION = 0.05  # costs don't depend on the weights, so one epoch on this much will do

T = TypeVar("T")


def _listed(value: object) -> object:
    values = value if isinstance(value, list) else [value]
    return [item.strip().lower() if isinstance(item, str) else item for item in values]


def _seeds(value: object) -> object:
    return list(range(min(value, MAX_RUNS + 1))) if isinstance(value, int) else value


Axis = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]
Seeds = Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1), BeforeValidator(_seeds)]


class _Pretrain(Table):
    manifest: Path
    recordings: Count = 60
    epochs: Count = 10


class _Grid(Table):
    name: str = ""
    architectures: Axis[str] | None = None
    preprocessings: Axis[Annotated[Preprocessing, BeforeValidator(as_word)]] | None = None
    layers: Axis[dict[str, Annotated[int, Field(ge=0, le=4096)]]] = Field(default=[{}])
    fractions: Axis[Annotated[float, Field(ge=0.01, le=1)]] = Field(default=[1.0])
    int8: Axis[Literal["none", "static", "dynamic"]] = Field(default=["none"])
    prune: Axis[Annotated[float, Field(ge=0, lt=1)]] = Field(default=[0.0])
    pretrain: _Pretrain | None = None
    protocols: Axis[str] = Field(default=[TIME])
    seeds: Seeds = Field(default=[0])
    recipe: dict[str, Any] = Field(default={})


class _File(_Grid):
    version: Literal[1] = 1
    title: str = ""
    manifest: File | None = None
    other_rig: Path = Path("mfpt.csv")
    grid: list[_Grid] = Field(default=[])


@dataclass(frozen=True)
class Row:
    """One configuration. A test has a list of runs for each seed: its folds."""

    label: str
    training: Training
    form: Shrinking
    tests: dict[str, list[list[Run]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    rows: list[Row]

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for seeds in row.tests.values() for folds in seeds for run in folds]


def read_study(path: Path, data: Path) -> Study:
    """Opens no recording. `data` is the folder of the public ones."""
    file = read_toml(path, _File)
    source = Source(kind="manifest" if file.manifest else "cwru", path=(file.manifest or data).absolute())
    try:
        return Study(path.stem, file.title or path.stem, _rows(file, source))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def known_test(name: str) -> str:
    if (test := as_word(name).replace("_", "-")) not in TESTS:
        raise InputError(f"no protocol {name!r}: choose from {', '.join(TESTS)}")
    return test


def _rows(file: _File, source: Source) -> list[Row]:
    """A grid takes the keys that it lacks from the top of the file. One row may come from several."""
    rows: dict[str, Row] = {}
    for given in file.grid or [_Grid()]:
        own = {key: getattr(given, key) for key in given.model_fields_set}
        grid = file.model_copy(update=own | {"recipe": file.recipe | given.recipe})
        for new in _cells(grid, source):
            row = rows.setdefault(new.label, new)
            if row.training != new.training:
                raise InputError(
                    f"two different rows are both {row.label!r}: give one of their grids a `name`"
                )
            for test in map(known_test, grid.protocols):
                if _applies(test, row):
                    row.tests[test] = _runs(row, test, grid)
    if not any(row.tests for row in rows.values()):
        raise InputError("none of its protocols applies to its architectures")
    return [row for row in rows.values() if row.tests]


def _cells(grid: _File, source: Source) -> Iterator[Row]:
    if not grid.architectures:
        raise InputError('it names no `architectures`, such as ["compact", "cnn"]')
    preprocessings: list[Preprocessing | None] = [*grid.preprocessings] if grid.preprocessings else [None]
    axes = preprocessings, grid.layers, grid.fractions
    sized: list[Sized] = [*axes, grid.prune, grid.int8, grid.architectures, grid.seeds, grid.protocols]
    if math.prod(map(len, sized)) > MAX_RUNS:
        raise InputError(f"a grid may have {MAX_RUNS} runs at most")
    trained = [name for name in grid.architectures if name != DEFAULT_MODEL]
    for name, layers in product(trained, grid.layers):
        _check_layers(name, layers)
    forms = _forms(grid, trained)
    parent = None
    if before := grid.pretrain:
        parent = Pretraining(_folder(source) / before.manifest, before.recordings, before.epochs)
    for name in grid.architectures:
        if name == DEFAULT_MODEL:
            yield Row(name, Training(None, TIME, source), AS_TRAINED)
            continue
        for preprocessing, layers, fraction, form in product(*axes, forms[name]):
            job = _job(
                name, grid.recipe | ({"preprocessing": preprocessing} if preprocessing else {}), layers
            )
            words = [
                name,
                preprocessing,
                *(f"{option} {value}" for option, value in layers.items()),
                fraction < 1 and f"{100 * fraction:g} % of the data",
                before and f"pretrained on {before.manifest.stem}",
                form.prune and f"{100 * form.prune:g} % pruned",
                form.int8 and f"{form.int8} INT8",
                grid.name,
            ]
            yield Row(
                ", ".join(word for word in words if isinstance(word, str) and word),
                Training(job, TIME, source, fraction, parent),
                form,
            )


def _forms(grid: _File, names: list[str]) -> dict[str, list[Shrinking]]:
    """Those that suit each architecture. It is a fault if a form or an architecture is left over."""
    forms = [
        Shrinking(None if int8 == "none" else int8, prune) for prune, int8 in product(grid.prune, grid.int8)
    ]
    suited = {name: [form for form in forms if not form.objection(name)] for name in names}
    used = {form for own in suited.values() for form in own}
    for name, form in product(names, forms):
        if not suited[name] or form not in used:
            raise InputError(form.objection(name))
    return suited


def _check_layers(name: str, layers: dict[str, int]) -> None:
    chosen = architecture(name)
    try:
        chosen.build(chosen.recipe.preprocessing, 2, **layers)
    except (ArithmeticError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the layers of {name}: {error}") from None


def _job(name: str, changes: dict[str, Any], layers: dict[str, int]) -> Job:
    try:
        recipe = Recipe.model_validate(dict(architecture(name).recipe) | changes)
    except ValidationError as error:
        raise InputError(f"recipe.{describe(error)}") from None
    if min(recipe.epochs, recipe.patience, recipe.batch - 1) < 1:
        raise InputError("recipe: epochs and patience are 1 or more, and batch is 2 or more")
    return Job(architecture=name, recipe=recipe, layers=layers)


def _applies(test: str, row: Row) -> bool:
    job = row.training.job
    if not job:
        return test in ("unseen-bearing", "unseen-rig", COSTS)
    if test in (ATTENTION, STEP, LONG_STEP) and row.form != AS_TRAINED:  # these look at torch's network
        return False
    if test == ATTENTION:
        return job.architecture == "transformer" and job.recipe.preprocessing is Preprocessing.LOG_SPECTRUM
    return test not in (STEP, LONG_STEP) or job.architecture != "forest"


def _runs(row: Row, test: str, grid: _File) -> list[list[Run]]:
    training, job = row.training, row.training.job
    rig = _folder(training.source) / grid.other_rig if test == "unseen-rig" else None
    if job and test in TIMED:
        token = job.model_copy(update={"recipe": job.recipe.changed(epochs=1, patience=1)})
        training = Training(token, TIME, training.source, TOKEN_FRACTION)
    if test in TIMED:
        return [[Run(f"{row.label}: {test}", training, test, row.form)]]

    def run(fold: str, seed: int) -> Run:
        seeded = replace(training, job=job and job.model_copy(update={"seed": seed}), fold=fold)
        part = "" if fold in (TIME, test) else f" ({fold})"
        return Run(f"{row.label}: {test}{part}, seed {seed}", seeded, test, row.form, rig)

    folds = METHODS[test].folds if test in METHODS else (TIME,)
    return [[run(fold, seed) for fold in folds] for seed in dict.fromkeys(grid.seeds if job else [0])]


def _folder(source: Source) -> Path:
    return source.path if source.kind == "cwru" else source.path.parent
