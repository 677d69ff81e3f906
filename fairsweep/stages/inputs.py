"""The inputs that several stages share. A field that is not given stays out of the key."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fairsweep.data.perturb import PERTURBATIONS, Damage
from fairsweep.models.spec import ModelSpec, StartKind
from fairsweep.registry import Registry
from fairsweep.store.keys import Key


class StageInputs(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def dump(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class Component(StageInputs):
    """A registered method, loss, metric or perturbation. `plugin` is the digest of its code."""

    name: str
    settings: dict[str, Any]
    plugin: str | None

    def build(self, registry: Registry[Any], *arguments: Any) -> Any:
        kind = registry[self.name]
        return kind(kind.Config.parse(self.settings), *arguments)


class Alignment(Component):
    lambda_: float = Field(serialization_alias="lambda")
    epsilon: float | None


class DamageInputs(Component):
    level: int
    seed: int

    def damage(self) -> Damage:
        return Damage(self.name, self.level, self.build(PERTURBATIONS), self.seed)


class StartingWeights(StageInputs):
    kind: StartKind
    key: Key
    suffix: str


class ModelInputs(StageInputs):
    spec: ModelSpec
    plugin: str | None
    start: StartingWeights | None
    precision: Literal["auto", "float32", "bfloat16"]


class DataInputs(StageInputs):
    """Digests of a split's columns. `groups` is an attribute with its digest, if any is read."""

    images: str
    labels: str
    groups: tuple[str, str] | None = None
    forgeries: str | None = None
