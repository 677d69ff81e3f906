"""A stage needs nothing but its class to be keyed, packed, computed and reused."""

import numpy as np
import torch

from fairsweep.config.experiment import ResourcesConfig
from fairsweep.engine.executors import Inline
from fairsweep.launching.schedule import Schedule
from fairsweep.planning.plan import lacking
from fairsweep.stages.inputs import StageInputs
from fairsweep.stages.stage import Site, Stage
from fairsweep.store.workspace import Workspace


class Square(Stage):
    name, version, urgency = "square", 1, 9
    pack_sizes, uses_torch = (8, 8), False

    class Inputs(StageInputs):
        number: int

    inputs: Inputs

    def pack(self):
        return "all"

    @classmethod
    def run(cls, pack, context):
        for stage in pack:
            square = np.array([36 // stage.inputs.number, stage.inputs.number**2])
            context.keep(stage, {"values": square}, {"beside": len(pack) - 1})


def test_a_new_stage_is_packed_and_reused_and_fails_alone(tmp_path):
    store, site = Workspace(tmp_path).store(), Site((), ResourcesConfig())
    stages = [Square(inputs=Square.Inputs(number=number), site=site) for number in range(4)]
    schedule = Schedule(stages)
    Inline().run(schedule, store)
    assert [failure.reason[:25] for failure in schedule.failures.values()] == [
        "square: ZeroDivisionError"
    ]
    last = store.read(stages[3].key)
    assert (last.arrays["values"].tolist(), last.info["beside"]) == ([12, 9], 1)
    assert lacking(stages, store) == stages[:1]


class Seeding(Square):
    uses_torch = True

    @classmethod
    def run(cls, pack, context):
        torch.manual_seed(0)
        context.keep(pack[0], {}, {"threads": torch.get_num_threads()})


def test_a_stage_leaves_the_callers_torch_as_it_was(tmp_path):
    store, threads = Workspace(tmp_path).store(), torch.get_num_threads()
    site = Site((), ResourcesConfig(cpus=threads + 1))
    stage, state = (
        Seeding(inputs=Square.Inputs(number=1), site=site),
        torch.manual_seed(5).get_state(),
    )
    Inline(raises=True).run(Schedule([stage]), store)
    assert store.read(stage.key).info["threads"] == threads + 1
    assert torch.get_num_threads() == threads and torch.equal(torch.get_rng_state(), state)
