"""What trials ask for, how work is handed out again, and the estimates."""

import os
import random
from collections import Counter

import pytest

import fairsweep
from fairsweep import InputError
from fairsweep.config.experiment import ResourcesConfig
from fairsweep.engine.capacity import Capacity, Shape
from fairsweep.engine.cpus import usable_cpus
from fairsweep.engine.gpus import is_device_fault
from fairsweep.launching.forecast import Forecast, estimate
from fairsweep.launching.schedule import MOST_DEATHS, Schedule
from fairsweep.stages import embed, measure, refit, train
from fairsweep.stages.failure import Failure
from fairsweep.stages.inputs import StageInputs
from fairsweep.stages.progress import Progress, Training
from fairsweep.stages.round import Round
from fairsweep.stages.stage import Site, Stage
from fairsweep.stages.task import Task

KINDS = {
    kind.name: kind for kind in (train.Train, embed.Embed, refit.Refit, Round, measure.Measure)
}


def made_up(name, key, *, needs=(), pack=None, seconds=0, size=0, **resources):
    """A stage that is scheduled as the real one of this name is."""
    facts = ("name", "urgency", "pack_sizes", "uses_torch", "uses_gpu", "is_bottleneck")
    answers = {"parents": needs, "pack": pack or key, "seconds": seconds, "size": size}
    members = {fact: getattr(KINDS[name], fact) for fact in facts} | {"key": key}
    members |= {method: lambda self, answer=answer: answer for method, answer in answers.items()}
    site = Site((), ResourcesConfig(**resources))
    return type("MadeUp", (Stage,), members)(inputs=StageInputs(), site=site)


def task(name, **resources):
    return Task([made_up(name, f"{name}/0", **resources)])


def schedule_of(stages, *watchers):
    return Schedule(stages, watchers)


def fill(capacity, wanted):
    count = 0
    while capacity.free_slots(wanted) > 0:
        capacity.running[capacity.shape(wanted)] += capacity.width(wanted)
        count += 1
    return count


def test_only_stages_that_use_a_gpu_ask_for_one():
    capacity = Capacity([Shape(4, 0), Shape(17, 2)])
    assert capacity.shape(task("train")) == capacity.shape(task("embed")) == (8, 1)
    assert capacity.shape(task("train", gpus=0.25)) == (2, 0.25)
    assert capacity.shape(task("measure")) == capacity.shape(task("refit")) == (1, 0)
    assert capacity.whole_node(Shape(8, 1)) == (17, 1)


@pytest.mark.parametrize(("node", "threads"), [((64, 1), 63), ((96, 4), 23), ((4, 8), 1)])
def test_a_gpu_has_its_share_of_all_spare_cpus(node, threads):
    assert Capacity([Shape(*node)]).threads(task("train")) == threads


def test_once_the_gpus_have_no_work_left_refits_get_their_cpus():
    capacity = Capacity([Shape(64, 1)])
    capacity.expect([task("embed").first, task("refit").first])
    assert capacity.free_slots(task("refit")) == 1
    capacity.expect([task("refit").first])
    assert capacity.free_slots(task("refit")) == 64


@pytest.mark.parametrize("gpus", [2, 1.5, "2"])
def test_more_than_one_gpu_is_refused_as_the_config_is_read(gpus, tmp_path, write_sweep):
    with pytest.raises(InputError, match="one GPU") as caught:
        fairsweep.plan(write_sweep(tmp_path, set={"resources.gpus": gpus}), workspace=tmp_path)
    assert caught.value.key == "resources.gpus"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("CUDA error: device-side assert triggered"), True),
        (RuntimeError("CUDA error: out of memory"), False),
        (InputError("cannot use the GPU.", "Install a torch that suits the CUDA driver."), False),
        (OSError("No space left on device"), False),
    ],
)
def test_only_a_fault_of_the_device_costs_a_worker(error, expected):
    assert is_device_fault([Failure.of("train", error)]) == expected


def test_cpu_trials_leave_the_gpus_their_cpus():
    capacity = Capacity([Shape(4, 0), Shape(17, 2)])
    capacity.expect([task("train").first])
    assert fill(capacity, task("measure")) == 21 - 16
    assert fill(capacity, task("train")) == 2


@pytest.mark.parametrize(
    ("cpus", "training", "others"), [(1, (1, 1), (1, 1)), (2, (2, 1), (1, 2)), (16, (4, 4), (4, 4))]
)
def test_on_a_small_machine_only_base_training_takes_all_cores(cpus, training, others):
    for stage, (threads, at_once) in (("train", training), ("round", others)):
        capacity = Capacity([Shape(cpus, 0)], is_private=True)
        assert capacity.shape(task(stage)) == capacity.shape(task("measure"))
        assert (capacity.threads(task(stage)), fill(capacity, task(stage))) == (threads, at_once)
        assert capacity.free_slots(task("embed")) == 0


def test_shapes_share_the_gpus():
    capacity = Capacity([Shape(64, 2)])
    capacity.running[Shape(1, 1)] = 1
    assert fill(capacity, task("train", gpus=0.1, cpus=1)) == 10


def test_nodes_come_and_go():
    capacity = Capacity([Shape(2, 0), Shape(5, 1)])
    capacity.update([Shape(2, 0)])
    assert capacity.shape(task("train")) == (4, 1)
    assert fill(capacity, task("train")) == 1  # it waits for the node to come back
    capacity.update([Shape(2, 0), *[Shape(5, 1)] * 3])
    assert fill(capacity, task("train")) == 2


@pytest.mark.parametrize(("key", "value"), [("gpus", 1), ("cpus", 9)])
def test_what_no_node_has_is_refused(key, value):
    with pytest.raises(InputError) as caught:
        Capacity([Shape(8, 0), Shape(8, 0)]).shape(task("train", **{key: value}))
    assert caught.value.key == f"resources.{key}"


@pytest.mark.parametrize(
    ("mask", "slurm", "files", "expected"),
    [
        (6, None, {}, 6),
        (6, "3", {}, 3),
        (64, "32", {"job/cpu.max": "450000 100000", "job/step/cpu.max": "max 100000"}, 4),
        (64, None, {"cpu.max": "50000 100000"}, 1),
        (64, None, {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        (64, None, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_usable_cpus(mask, slurm, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(mask), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm or "")
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "4:cpu:/other\n0::/job/step"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cpus(tmp_path) == expected


@pytest.mark.parametrize("seed", range(20))
def test_only_the_runs_that_kill_their_worker_fail(seed):
    draw = random.Random(seed)
    refits = [made_up("refit", f"refit/{n}", pack="all") for n in range(draw.randint(3, 300))]
    measures = [made_up("measure", f"measure/{n.key}", needs=(n.key,), pack="all") for n in refits]
    culprits = {node.key for node in draw.sample(refits, draw.randint(1, 3))}
    schedule, computed = schedule_of(refits + measures), Counter()
    while not schedule.is_done():
        handed = schedule.take()
        keys = [node.key for node in handed.stages]
        if draw.random() < 0.3:
            schedule.retry(handed, blamed=False)
        elif culprits.intersection(keys):
            schedule.retry(handed)
        else:
            computed.update(keys)
            schedule.finish(handed, {})
    assert set(schedule.failures) == culprits | {f"measure/{key}" for key in culprits}
    assert computed == Counter({n.key for n in refits + measures} - set(schedule.failures))


def test_training_that_gets_further_each_time_is_never_given_up():
    forecast = Forecast()
    schedule = schedule_of([made_up("train", "train/0", seconds=100)], forecast)
    for epoch in range(1, 3 * MOST_DEATHS):
        handed = schedule.take()
        schedule.advance(handed, Progress(epoch / 100))
        schedule.retry(handed)
    schedule.finish(schedule.take(), {})
    assert schedule.is_done() and not schedule.failures
    assert forecast.seconds_left() == pytest.approx(0, abs=1e-9)


def test_estimate_goes_by_the_last_pace(tmp_path, monkeypatch):
    nodes = [made_up("train", f"train/{n}", seconds=10, size=7) for n in range(6)]
    assert estimate(nodes, tmp_path) == {"seconds": 60, "bytes": 42, "calibrated": False}
    clock, forecast = [1000.0], Forecast()
    monkeypatch.setattr("fairsweep.launching.forecast.time.monotonic", lambda: clock[0])
    schedule = schedule_of(nodes[:2], forecast)
    both = [schedule.take(), schedule.take()]
    clock[0] += 30
    for handed in both:
        schedule.finish(handed, {})
    forecast.save_pace(tmp_path)
    assert estimate(nodes, tmp_path) == {"seconds": 90, "bytes": 42, "calibrated": True}


def test_the_time_left_waits_for_an_epoch_and_ignores_the_start(monkeypatch):
    clock, forecast = [1000.0], Forecast()
    monkeypatch.setattr("fairsweep.launching.forecast.time.monotonic", lambda: clock[0])
    first = made_up("refit", "refit/first", seconds=3)
    long = made_up("train", "train/long", needs=(first.key,), seconds=5000)
    schedule = schedule_of([first, long], forecast)
    handed = schedule.take()
    clock[0] += 20
    schedule.finish(handed, {})
    handed, told = schedule.take(), [forecast.seconds_left()]
    for epoch, seconds in ((2, 300), (3, 7)):  # it decodes, and resumes after its second epoch
        clock[0] += seconds
        schedule.advance(handed, Progress(epoch / 10, Training("train", epoch, 10, {}, {}, {})))
        told.append(forecast.seconds_left())
    assert told[:2] == [None, None]
    assert told[2] == pytest.approx(7 * 7)


def test_a_tiny_stage_does_not_set_the_pace(tmp_path, monkeypatch):
    clock, forecast = [1000.0], Forecast()
    monkeypatch.setattr("fairsweep.launching.forecast.time.monotonic", lambda: clock[0])
    schedule = schedule_of([made_up("train", "train/tiny", seconds=0.01)], forecast)
    handed = schedule.take()
    clock[0] += 10
    schedule.finish(handed, {})
    forecast.save_pace(tmp_path)
    assert estimate([made_up("train", "train/large", seconds=600)], tmp_path)["seconds"] == 600
