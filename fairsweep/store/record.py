"""A sweep's record: its points and its runs' keys, so that it stays readable as defaults change."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from fairsweep.store.entries import FORMAT
from fairsweep.store.keys import Key

CLEAN = "clean"
# Why a run failed: its own settings, too little memory, a damaged entry in the store, or anything
# else outside it, such as images that cannot be read.
Cause = Literal["point", "memory", "damage", "machine"]


class Condition(NamedTuple):
    """A perturbation at a level. `view` is the digest of a split's images under it."""

    perturbation: str
    level: int
    view: str


class SplitRecord(BaseModel):
    """One evaluated split. The first condition is the clean one."""

    dataset: str
    split: str
    table: Key
    attributes: list[str]
    conditions: list[Condition]


class DatasetRecord(BaseModel):
    """`digest` covers the images and their labels, not where they lie.

    `details` name small groups, which matter only to a reader of the metrics that leave them out.
    `crop` holds the settings of `data extract`, if that made the images.
    """

    digest: str
    tables: dict[str, Key]
    synthetic: bool
    labelling: str | None
    crop_size: tuple[int, int]
    leaks: list[dict[str, Any]]
    shortcuts: list[dict[str, Any]] = Field(default=[], exclude_if=lambda found: not found)
    notes: list[str]
    details: list[str] = []
    # Left out where there is none, so that such suites keep their ids.
    crop: dict[str, Any] | None = Field(default=None, exclude_if=lambda crop: crop is None)


class Rules(NamedTuple):
    target_fpr: float
    min_group_size: int


class Suite(BaseModel):
    """The data that a run was trained and evaluated on, and how it was measured."""

    train_on: str
    datasets: dict[str, DatasetRecord]
    splits: list[SplitRecord]
    target_fpr: float
    min_group_size: int

    @property
    def rules(self) -> Rules:
        return Rules(self.target_fpr, self.min_group_size)

    def index(self, dataset: str, split: str) -> int | None:
        names = [(each.dataset, each.split) for each in self.splits]
        return names.index((dataset, split)) if (dataset, split) in names else None


class Criterion(BaseModel):
    """An objective or a constraint, with what it left open settled.

    A null `dataset` is each point's own training set. With a null `level`, a perturbation stands
    for its worst level, and `worst` for the worst of all conditions.
    """

    metric: str
    attribute: str | None
    group: str | None
    threshold: str | None
    dataset: str | None
    perturbation: str
    level: int | None
    higher_is_better: bool
    label: str
    min: float | None = None
    max: float | None = None


class PointRecord(BaseModel):
    """`seen_before` is the table of what its starting checkpoint had seen."""

    id: str
    params: dict[str, Any]
    suite: str
    config: dict[str, Any]
    plugins: list[Key] = []
    seen_before: Key | None = None

    @property
    def is_from_checkpoint(self) -> bool:
        return bool(self.config["model"]["checkpoint"])

    @property
    def reads_training_rows(self) -> bool:
        config = self.config
        is_pruned_on_them = config["prune"]["rate"] and config["prune"]["calibrate_on"] == "train"
        return bool(
            config["train"]["epochs"] or config["decouple"]["iterations"] or is_pruned_on_them
        )

    def provenance(self, train_on: str) -> str:
        """Say what the model has to do with the data set whose val split sets its threshold."""
        if not self.is_from_checkpoint:
            return f"trained on {train_on}"
        if self.reads_training_rows:
            return f"a checkpoint tuned on {train_on}"
        return f"a checkpoint with its threshold set on {train_on}"


class Fault(BaseModel):
    """What a failed stage left: `curves` and `usage` as far as its training came."""

    reason: str
    traceback: str = ""
    prints: str = ""
    curves: dict[str, list[float | None]] = {}
    usage: dict[str, list[float | None]] = {}
    machine: dict[str, str] = {}

    def text(self) -> str:
        prints = self.prints and f"What it printed:\n{self.prints}"
        return "\n\n".join(part.strip() for part in (self.reason, self.traceback, prints) if part)


class RunRecord(BaseModel):
    """A run's model is `weights`, with the mask and head of `head` if there is one.

    `outputs` names its features or scores (see `output_key`). `base` is the model as first trained,
    and `base_measure` that model's rows. `fault` and `base_fault` are keys of the sweep's `faults`.
    """

    point: str
    seed: int
    base: Key
    weights: Key
    head: Key | None
    outputs: Key
    measure: Key
    base_outputs: Key
    base_measure: Key
    failure: str | None = None
    cause: Cause | None = None
    fault: str | None = None
    base_fault: str | None = None

    @property
    def name(self) -> str:
        return f"{self.point}:{self.seed}"


class SweepRecord(BaseModel):
    """`store` is null for the workspace's own. `launch` holds what the launch was given.

    `edition_of` names the sweep of which this is an earlier edition, if it is one.
    """

    format: int = FORMAT
    name: str
    launch: dict[str, Any]
    edition_of: str | None = None
    store: str | None = None
    objectives: list[Criterion] = []
    constraints: list[Criterion] = []
    notes: list[str] = []
    suites: dict[str, Suite] = {}
    points: dict[str, PointRecord] = {}
    runs: list[RunRecord] = []
    faults: dict[str, Fault] = {}
