"""A sweep file: what varies over a config, and what is wanted of the result."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from fairsweep.config.experiment import INTERSECTION, Attribute, Distinct, Listed
from fairsweep.config.layers import flatten
from fairsweep.config.settings import Settings, field_names

MOST_RUNS = 100_000
MOST_TRIALS = 10_000

Threshold = Annotated[Literal["0.5", "matched", "rematched"], BeforeValidator(str)]
Percent = Annotated[str, Field(pattern=r"^[0-9]+(\.[0-9]+)? ?%$")]


class Objective(Settings):
    """One validation result row. `perturbation: worst` takes the worst over all conditions."""

    metric: Annotated[str, AfterValidator(str.lower)]
    attribute: Attribute | None = None
    group: Annotated[str, BeforeValidator(lambda name: str(name).lower())] | None = None
    dataset: str | None = None
    split: str = "val"
    perturbation: str = "clean"
    level: int | None = Field(default=None, ge=0, le=5)
    threshold: Threshold | None = None

    @field_validator("split")
    @classmethod
    def _is_validation(cls, split: str) -> str:
        if split != "val":
            raise ValueError(
                "choose on `val`: a choice made on the test split leaves no honest test result. "
                "`fairsweep front` shows test beside validation"
            )
        return split


class Constraint(Objective):
    """Bounds on a validation result row, which a point must meet to be on the front."""

    min: float | Percent | None = None
    max: float | Percent | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a constraint needs `min` or `max`")
        return self


class Range(Settings):
    """The values that a search may draw for one key."""

    log: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] | None = None
    uniform: tuple[float, float] | None = None
    integer: tuple[int, int] | None = Field(default=None, alias="int")
    choice: list[Any] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = (self.log, self.uniform, self.integer, self.choice)
        if sum(kind is not None for kind in kinds) != 1:
            raise ValueError("give exactly one of log, uniform, int and choice")
        if self.choice is None and self.extremes[0] > self.extremes[1]:
            raise ValueError("write the range as [low, high]")
        return self

    @property
    def extremes(self) -> list[Any]:
        """The two ends, or every choice."""
        return list(self.log or self.uniform or self.integer or self.choice or ())


class Search(Settings):
    """`generation` points are drawn at once, from the results of all before them."""

    trials: int = Field(ge=1, le=MOST_TRIALS)
    space: dict[str, Range] = {}
    sampler: Literal["nsga2", "tpe", "random"] = "tpe"
    generation: int = Field(default=16, ge=2, le=4096)
    seed: int = Field(default=0, ge=0, lt=2**32)

    @field_validator("space", mode="before")
    @classmethod
    def _dotted(cls, space: Any) -> Any:
        """Take nested keys as dotted ones."""
        if not isinstance(space, dict):
            return space
        ranges: dict[str, Any] = {}
        for (*key, kind), values in flatten(space):
            name = ".".join(key)
            if "variant" in (name, kind):
                raise ValueError("leave `variant` out: all of `variants:` are choices already")
            if kind not in field_names(Range):
                forms = "{log: [low, high]}, {uniform: [...]}, {int: [...]} or {choice: [...]}"
                raise ValueError(f"{'.'.join([*key, kind])} is no range. Give each key {forms}")
            ranges.setdefault(name, {})[kind] = values
        return ranges


class SweepFile(Settings):
    config: Path | None = None
    overrides: dict[str, Any] = Field(default={}, alias="set")
    variants: dict[str, dict[str, Any] | None] = {}
    grid: dict[str, Annotated[list[Any], Listed, Field(min_length=1)]] = {}
    search: Search | None = None
    seeds: Annotated[
        tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], Listed, Field(min_length=1), Distinct
    ] = (0,)
    objectives: tuple[Objective, ...] = Field(
        default_factory=lambda: (
            Objective(metric="auc"),
            Objective(metric="f_fpr", attribute=INTERSECTION),
        ),
        min_length=1,
    )
    constraints: tuple[Constraint, ...] = ()

    def shortened(self) -> Self:
        """Return the sweep for a smoke test: one seed, and a few trials of a search."""
        search = self.search and self.search.model_copy(
            update={"trials": min(self.search.trials, 4)}
        )
        return self.model_copy(update={"seeds": self.seeds[:1], "search": search})
