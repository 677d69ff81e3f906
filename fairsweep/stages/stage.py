"""What all stages have in common. A stage's module imports torch only inside `run`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, dataclass_transform

from fairsweep.config.experiment import ResourcesConfig
from fairsweep.stages.inputs import StageInputs
from fairsweep.store.keys import Key, digest_of

if TYPE_CHECKING:
    from fairsweep.stages.context import Context

# Rough costs on one CPU core, which only order the work and start the estimate of time left.
SECONDS_PER_IMAGE = 1e-4


@dataclass(frozen=True)
class Site:
    """What a point's stages need of a worker, and the size of its model, for rough costs."""

    plugins: tuple[Key, ...]
    resources: ResourcesConfig
    seconds_per_pass: float = 0
    weights_bytes: int = 0
    channels: int = 0


@dataclass(frozen=True)
class Rows:
    """Where a stage finds a split. `encoded` names stored features to read in place of images."""

    table: Key
    count: int = 0
    encoded: Key | None = None


@dataclass_transform(eq_default=False, kw_only_default=True, frozen_default=True)
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclass(cls, frozen=True, eq=False, kw_only=True)


class Stage(_Frozen):
    """One keyed computation. `inputs` holds all that can change the result; no other field can.

    Attributes
    ----------
    version
        Raise it in the change that alters the stage's output.
    urgency
        Of the stages that are ready, the lowest runs first.
    pack_sizes
        The fewest and the most bundles that one task should hold.
    uses_gpu
        Whether it is worth a GPU, where there are any. It needs `uses_torch`.
    is_bottleneck
        Whether all else waits for it, so that it may take the whole of a small machine.
    """

    name: ClassVar[str]
    version: ClassVar[int]
    urgency: ClassVar[int] = 5
    pack_sizes: ClassVar[tuple[int, int]] = 1, 1
    uses_torch: ClassVar[bool] = True
    uses_gpu: ClassVar[bool] = True
    is_bottleneck: ClassVar[bool] = False

    inputs: StageInputs
    site: Site

    @classmethod
    def run(cls, pack: Sequence[Self], context: "Context") -> None:
        """Compute the stages, and give each result to `context.keep`."""
        raise NotImplementedError

    @classmethod
    def key_of(cls, content: Any) -> Key:
        return f"{cls.name}/{digest_of([cls.version, content])}"

    @property
    def gpus(self) -> float | Literal["auto"]:
        """The share of a GPU that it asks for."""
        return self.site.resources.gpus if self.uses_torch and self.uses_gpu else 0

    @cached_property
    def key(self) -> Key:
        return self.key_of(self.inputs.dump())

    @cached_property
    def needs(self) -> tuple[Key, ...]:
        """The results that must be stored before it runs."""
        keys = (self.origin(), *self.parents(), *(rows.encoded for rows in self.reads()))
        return tuple(dict.fromkeys(filter(None, keys)))

    def origin(self) -> Key | None:
        """Return the nearest trained weights upstream.

        Training may not repeat bit for bit, so a result holds only as long as those very weights.
        """
        return None

    def parents(self) -> Sequence[Key | None]:
        """Return the further results that it reads."""
        return ()

    def reads(self) -> Sequence[Rows]:
        return ()

    def pack(self) -> Hashable:
        """Ready stages with equal values may share a task."""
        return self.key

    def bundle(self) -> Hashable:
        """Stages of a pack with equal values are never parted."""
        return self.key

    def work(self) -> Hashable:
        """Stages with equal values take the time of one."""
        return self.key

    def seconds(self) -> float:
        return 0

    def size(self) -> int:
        """Return the rough size of its result, in bytes."""
        return 0

    def seconds_to_read(self, rows: Rows) -> float:
        return rows.count * (SECONDS_PER_IMAGE / 10 if rows.encoded else self.site.seconds_per_pass)


class ModelOnRows(Stage):
    """A stage that takes a stored model over a split."""

    class Inputs(StageInputs):
        weights: Key

    inputs: Inputs
    rows: Rows

    def origin(self) -> Key:
        return self.inputs.weights

    def reads(self) -> Sequence[Rows]:
        return [self.rows]

    def seconds(self) -> float:
        return self.seconds_to_read(self.rows)


class Gate(Stage):
    """Computes nothing: many stages wait for one gate, which waits for many stages."""

    name, version = "gate", 1

    class Inputs(StageInputs):
        outputs: Key
        suite: str

    inputs: Inputs
    awaited: Sequence[Key]

    def parents(self) -> Sequence[Key]:
        return self.awaited
