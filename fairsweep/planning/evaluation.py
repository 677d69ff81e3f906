"""What a config's runs are evaluated on: every val and test split, clean and damaged."""

from dataclasses import dataclass
from functools import cached_property

from fairsweep.config.experiment import EvaluateConfig
from fairsweep.data.attributes import default_attributes, has_attribute, samples_of
from fairsweep.data.images import read_image
from fairsweep.errors import InputError, suggest
from fairsweep.planning.facts import Components
from fairsweep.planning.splits import Data, SplitRows
from fairsweep.results.block import left_out
from fairsweep.results.thresholds import flagged_at_most
from fairsweep.stages.inputs import DamageInputs
from fairsweep.stages.measure import EvaluationInputs
from fairsweep.store.keys import digest_of
from fairsweep.store.record import CLEAN, Condition, DatasetRecord, SplitRecord, Suite
from fairsweep.video.settings import crop_of

UNITS = ("video", "identity", "forgery")


@dataclass(frozen=True, eq=False)
class View:
    """A split's images under one kind of damage, or none."""

    rows: SplitRows
    damage: DamageInputs | None = None

    @cached_property
    def digest(self) -> str:
        return digest_of([self.rows.images, self.damage and self.damage.dump()])

    @property
    def condition(self) -> Condition:
        name, level = (self.damage.name, self.damage.level) if self.damage else (CLEAN, 0)
        return Condition(name, level, self.digest)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`inputs` is what the suite adds to the key of a measurement."""

    id: str
    suite: Suite
    views: list[View]
    inputs: EvaluationInputs

    @cached_property
    def images(self) -> int:
        return sum(len(view.rows) for view in self.views)


def plan_evaluation(data: Data, evaluate: EvaluateConfig, named: Components) -> Evaluation:
    evaluated = [rows for rows in data.splits.values() if rows.split != "train"]
    _check_names(evaluate, evaluated)
    damages = [
        DamageInputs(**dict(each), level=level, seed=evaluate.seed)
        for each in named.damages
        for level in sorted(evaluate.levels)
    ]
    views, splits, contents = [], [], {}
    records = {name: _dataset_record(data, name) for name in data.datasets}
    for rows in evaluated:
        name, record = f"{rows.dataset}/{rows.split}", records[rows.dataset]
        damaged = evaluate.perturb_on is None or bool({name, rows.dataset} & {*evaluate.perturb_on})
        own = [View(rows), *(View(rows, damage) for damage in damages if damaged)]
        wanted = (
            default_attributes(rows.table) if evaluate.attributes is None else evaluate.attributes
        )
        attributes = [attribute for attribute in wanted if has_attribute(rows.table, attribute)]
        conditions = [view.condition for view in own]
        views += own
        splits.append(
            SplitRecord(
                dataset=rows.dataset,
                split=rows.split,
                table=rows.key,
                attributes=attributes,
                conditions=conditions,
            )
        )
        contents[name] = {
            "views": digest_of(conditions),
            "labels": rows.digest("label", *UNITS),
            "groups": [[attribute, rows.groups_digest(attribute)] for attribute in attributes],
        }
        omissions = left_out(samples_of(rows.table, attributes), evaluate.min_group_size)
        record.details += [f"{rows.split}, {sentence}" for sentence in omissions]
        if lacking := [attribute for attribute in wanted if attribute not in attributes]:
            record.notes.append(f"No results by {', '.join(lacking)}: a column is missing.")
    suite = Suite(
        train_on=data.train_on,
        datasets=records,
        splits=splits,
        target_fpr=evaluate.target_fpr,
        min_group_size=evaluate.min_group_size,
    )
    inputs = EvaluationInputs(
        order=list(contents),
        splits=contents,
        train_on=data.train_on,
        target_fpr=evaluate.target_fpr,
        min_group_size=evaluate.min_group_size,
        metrics=named.metrics,
    )
    suite_id = digest_of([suite.model_dump(mode="json"), inputs.digest])[:12]
    return Evaluation(suite_id, suite, views, inputs)


def check_target_is_reachable(data: Data, evaluate: EvaluateConfig) -> None:
    """Refuse a sweep in which every run would be degenerate."""
    reals = int((data.val.table["label"] == 0).sum())
    if not flagged_at_most(reals, evaluate.target_fpr):
        raise InputError(
            f"an FPR of {100 * evaluate.target_fpr:g}% is less than one of the {reals:,} reals in "
            f"{data.train_on}/val, so no threshold can be set.",
            "Add validation data, or raise this key.",
            key="evaluate.target_fpr",
        )


def _dataset_record(data: Data, name: str) -> DatasetRecord:
    dataset = data.datasets[name]
    own = [rows for rows in data.splits.values() if rows.dataset == name]
    # By image, since a val split is carved only out of the data set that is trained on.
    content = SplitRows(name, "", dataset.table)
    height, width, _ = read_image(dataset.table["path"].iloc[0]).shape
    crop = crop_of(dataset.table["path"])
    return DatasetRecord(
        digest=content.digest("digest", "label", "gender", "race"),
        tables={rows.split: rows.key for rows in own},
        synthetic=dataset.synthetic,
        labelling=dataset.labelling,
        crop_size=(width, height),
        leaks=[leak.dump() for leak in dataset.leaks],
        shortcuts=[shortcut.dump() for shortcut in dataset.shortcuts],
        notes=dataset.notes,
        details=dataset.details,
        crop=crop.model_dump() if crop else None,
    )


def _check_names(evaluate: EvaluateConfig, evaluated: list[SplitRows]) -> None:
    known = {name for r in evaluated for name in (r.dataset, f"{r.dataset}/{r.split}")}
    for name in evaluate.perturb_on or ():
        if name not in known:
            cause = f"{name!r} is not an evaluated split."
            raise InputError(cause, suggest(name, known), key="evaluate.perturb_on")
    columns = {column for rows in evaluated for column in rows.table} - {"path", "digest"}
    for attribute in evaluate.attributes or ():
        if not any(has_attribute(rows.table, attribute) for rows in evaluated):
            cause = f"no data set has the columns for {attribute!r}."
            fix = f"Add them to a manifest. {suggest(attribute, columns)}"
            raise InputError(cause, fix, key="evaluate.attributes")
