"""A stage needs nothing but its class to be keyed, packed, computed and reused."""

import numpy as np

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
