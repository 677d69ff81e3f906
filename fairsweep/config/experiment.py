"""A config: one complete experiment."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from fairsweep.config.settings import OpenSettings, Settings

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
INTERSECTION = "intersection"
LARGEST_IMAGE_SIZE = 4096
SMALLEST_EQUALIZED = 8

Optimizer = Literal["sgd", "adam", "adamw", "amsgrad"]
Schedule = Literal["constant", "one_cycle", "cosine", "step"]
Sampler = Literal["shuffle", "paired", "balanced"]
Augmentation = Literal["flip", "rotate", "blur", "colour", "jpeg", "erase"]
STANDARD_AUGMENTATIONS = ("flip", "rotate", "blur", "colour", "jpeg")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _by_split(value: Any) -> Any:
    return value if isinstance(value, dict) else {} if value is None else {"all": value}


def _crossing(value: Any) -> Any:
    parts = value.replace("×", "*").split("*") if isinstance(value, str) else value
    if not isinstance(parts, list):
        return value
    return "*".join(str(part).strip().lower() for part in parts)


def _augmentations(value: Any) -> Any:
    return (STANDARD_AUGMENTATIONS if value else ()) if isinstance(value, bool) else _as_list(value)


def _as_texts(value: Any) -> Any:
    return [str(each) if isinstance(each, int | float) else each for each in _as_list(value)]


Listed = BeforeValidator(_as_list)
Distinct = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
Files = Annotated[tuple[Path, ...], Listed]
# A column, `intersection`, or a crossing of columns written `gender*age` or `[gender, age]`.
Attribute = Annotated[str, BeforeValidator(_crossing), Field(min_length=1)]


class DatasetConfig(Settings):
    """Where one data set is. Files given without a split are filed under `all`."""

    manifest: Annotated[dict[Split | Literal["all"], Files], BeforeValidator(_by_split)] = {}
    root: Path | None = None
    strip_prefix: str = ""
    videos: dict[Split, Files] = {}
    compression: str | None = None
    groups: Literal["aiface", "intersec_label"] | None = None
    # Dumped only when set, since points' ids are digests of the dump.
    labels: dict[
        Literal["real", "fake"], Annotated[tuple[str, ...], BeforeValidator(_as_texts)]
    ] = Field(default={}, exclude_if=lambda given: not given)
    columns: dict[str, str] = Field(default={}, exclude_if=lambda given: not given)
    group_table: Path | None = Field(default=None, exclude_if=lambda given: not given)
    join_on: Literal["path", "video", "identity"] | None = Field(
        default=None, exclude_if=lambda given: not given
    )
    bins: dict[str, Annotated[tuple[float, ...], Listed, Field(min_length=1)]] = Field(
        default={}, exclude_if=lambda given: not given
    )
    equalize: int | None = Field(
        default=None, ge=SMALLEST_EQUALIZED, le=LARGEST_IMAGE_SIZE, exclude_if=lambda n: not n
    )
    allow_shortcuts: bool = Field(default=False, exclude_if=lambda given: not given)
    allow_leaks: bool = False
    source: str = ""
    synthetic: Literal["studio", "street"] | None = None
    scale: float = Field(default=1, gt=0, le=100)

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.manifest) == bool(self.synthetic):
            raise ValueError("a data set needs either `manifest` or `synthetic`")
        if self.join_on and not self.group_table:
            raise ValueError("`join_on` needs a `group_table`")
        return self


class Normalize(Settings):
    mean: tuple[float, float, float]
    std: tuple[
        Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]
    ]

    @model_validator(mode="before")
    @classmethod
    def _spread_over_channels(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {k: [v] * 3 if isinstance(v, int | float) else v for k, v in values.items()}


class ModelConfig(OpenSettings):
    """The detector. A null `backbone`, `detector` or `image_size` follows the checkpoint."""

    backbone: str | None = None
    pretrained: bool | Path = True
    image_size: int | None = Field(default=None, ge=16, le=LARGEST_IMAGE_SIZE)
    neck: int | None = Field(default=None, ge=2, le=16384)
    detector: str | None = None
    checkpoint: Path | None = None
    ema: bool = Field(default=True, exclude_if=bool)  # left out, so that points keep their ids
    trained_on: Files = ()
    normalize: Normalize | None = None
    freeze: Literal["all", "all_but_norms"] | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"


class TrainConfig(OpenSettings):
    method: str = "erm"
    epochs: int = Field(default=10, ge=0, le=10_000)
    batch_size: int = Field(default=32, ge=2, le=65_536)
    optimizer: Optimizer = "adamw"
    lr: float = Field(default=1e-3, gt=0)
    schedule: Schedule = "one_cycle"
    select: Literal["auc", "last"] = "auc"
    # Dumped only when set, since points' ids are digests of the dump.
    patience: int | None = Field(default=None, ge=1, exclude_if=lambda given: given is None)
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0.01, ge=0)
    sampler: Sampler | None = None
    augment: Annotated[
        tuple[Augmentation, ...] | bool, BeforeValidator(_augmentations), Distinct
    ] = ()
    sam: bool | None = None
    sam_rho: float = Field(default=0.05, gt=0)
    accumulate: int = Field(default=1, ge=1, le=4096)
    groups: Attribute = INTERSECTION


class DecoupleConfig(Settings):
    ratio: float = Field(default=0.02, ge=0, lt=1)
    iterations: int = Field(default=0, ge=0, le=100)
    distance: Literal["cosine", "euclidean"] = "cosine"
    temperature: float = Field(default=1, gt=0)


class AlignConfig(OpenSettings):
    """What follows each decoupling step. Nothing here inherits from `train`."""

    lambda_: float = Field(default=0.005, ge=0, alias="lambda")
    epsilon: float = Field(default=5e-4, ge=1e-6)
    scope: Literal["head", "full"] = "head"
    epochs: int = Field(default=5, ge=0, le=10_000)
    loss: str = "sinkhorn"
    optimizer: Optimizer = "adamw"
    lr: float | None = Field(default=None, gt=0)
    schedule: Schedule = "cosine"
    momentum: float = Field(default=0.9, ge=0, lt=1)
    weight_decay: float = Field(default=0, ge=0)
    batch_size: int = Field(default=64, ge=4, le=4096)
    sampler: Literal["paired", "balanced"] = "paired"


class PruneConfig(Settings):
    rate: float = Field(default=0, ge=0, lt=1)
    calibrate_on: Literal["train", "val"] = "val"
    groups: Attribute | None = None


class EvaluateConfig(OpenSettings):
    perturbations: Annotated[tuple[str, ...], Listed, Distinct] = ("IC", "GN", "GB", "BWN")
    levels: Annotated[tuple[Annotated[int, Field(ge=1, le=5)], ...], Listed, Distinct] = (
        *range(1, 6),
    )
    perturb_on: Annotated[tuple[str, ...], Listed] | None = None
    target_fpr: float = Field(default=0.1, gt=0, lt=1)
    attributes: Annotated[tuple[Attribute, ...], Listed, Distinct] | None = None
    min_group_size: int = Field(default=10, ge=1)
    metrics: Annotated[tuple[str, ...], Listed, Distinct] = ()
    seed: int = Field(default=0, ge=0)


class ResourcesConfig(Settings):
    """What one trial asks of the cluster."""

    gpus: Annotated[float, Field(ge=0)] | Literal["auto"] = "auto"
    cpus: Annotated[float, Field(gt=0)] | Literal["auto"] = "auto"

    @field_validator("gpus")
    @classmethod
    def _at_most_one(cls, gpus: float | str) -> float | str:
        if isinstance(gpus, float) and gpus > 1:
            raise ValueError("a trial uses one GPU, and trials spread over all; ask for 1 or less")
        return gpus


class Config(Settings):
    datasets: dict[str, DatasetConfig] = Field(min_length=1)
    train_on: str | None = None
    model: ModelConfig = Field(default_factory=ModelConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)
    decouple: DecoupleConfig = Field(default_factory=DecoupleConfig)
    align: AlignConfig = Field(default_factory=AlignConfig)
    prune: PruneConfig = Field(default_factory=PruneConfig)
    evaluate: EvaluateConfig = Field(default_factory=EvaluateConfig)
    resources: ResourcesConfig = Field(default_factory=ResourcesConfig)
    plugins: Files = ()
    store: str | None = None
