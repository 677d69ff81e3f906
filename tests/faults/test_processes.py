"""Processes that die, and launches that meet."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import fairsweep
from tests.faults.rig import (
    PATIENCE,
    SWEEP,
    assert_undisturbed,
    isolated,
    living,
    steps_in,
    until,
    witnessed_sweep,
)

pytestmark = [pytest.mark.slow, isolated]

SECRET, DASHBOARD_PORT = "a-secret-that-must-not-spread", 8265


def assert_lost_one_epoch_at_most(folder, calm):
    assert calm.steps < len(steps_in(folder)) <= calm.steps + calm.steps_per_epoch


def test_sweep_outlives_its_workers(start, hold, workspace, calm, tmp_path):
    launch = start()
    family = launch.until_held()
    workers = [process for process in family if process.name().startswith("ray::Worker")]
    assert steps_in(tmp_path)[-1]["pid"] in [worker.pid for worker in workers]
    for worker in workers:  # the idle ones too
        worker.kill()
    hold.unlink()
    launch.ends_with(0)
    assert "A worker died before it finished train" in launch.log
    assert "Trial" not in launch.log and "Traceback" not in launch.log
    assert_undisturbed(workspace, calm)
    assert_lost_one_epoch_at_most(tmp_path, calm)


def test_killed_driver_leaves_nothing_and_resumes(start, hold, workspace, calm, tmp_path):
    launch = start()
    family = launch.until_held()
    assert fairsweep.status(workspace=workspace)["state"] == "running"
    launch.driver.kill()
    until(lambda: not living(family), "Ray to end")
    assert fairsweep.status(workspace=workspace)["state"] == "stopped"
    hold.unlink()
    start().ends_with(0)
    assert_undisturbed(workspace, calm)
    assert_lost_one_epoch_at_most(tmp_path, calm)


def test_launch_ends_when_its_own_ray_dies(start, hold, workspace, calm, launch_here):
    launch = start()
    family = launch.until_held()
    next(process for process in family if process.name() == "raylet").kill()
    launch.ends_with(1)
    until(lambda: not living(family), "Ray to end")
    launch_here(calm.sweep, workspace=workspace)
    assert_undisturbed(workspace, calm)


def test_private_ray_is_closed_to_others_and_ends_on_ctrl_c(
    start, hold, workspace, calm, launch_here, tmp_path
):
    home = Path.home()
    before = set(home.rglob("*"))
    ray_folder = tempfile.mkdtemp(dir="/tmp")  # short, since Ray's sockets lie under it
    launch = start(RAY_TMPDIR=ray_folder, AWS_SECRET_ACCESS_KEY=SECRET)
    family = launch.until_held()

    connections = [c for process in (launch.driver, *family) for c in process.net_connections()]
    listening = {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN}
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    given = next(process for process in family if process.name() == "raylet").environ()
    assert given["RAY_AUTH_MODE"] == "token" and len(given["RAY_AUTH_TOKEN"]) == 64
    assert given["HOME"] != str(home) and Path(given["HOME"], "ray_bootstrap_config.yaml").exists()
    for process in family:
        if "dashboard.py" in " ".join(process.cmdline()):  # it would ask the metadata services
            assert process.environ()["HOME"] == given["HOME"]
    assert not any(c.laddr.port == DASHBOARD_PORT for c in connections)
    assert {step["home"] for step in steps_in(tmp_path)} == {str(home)}

    os.killpg(launch.driver.pid, signal.SIGINT)
    launch.ends_with(130)  # although the worker is still held
    until(lambda: not living(family), "Ray to end")
    assert "Traceback" not in launch.log and "SIGTERM" not in launch.log
    assert set(home.rglob("*")) == before
    logs = [file for file in Path(ray_folder).rglob("*") if file.is_file()]
    assert logs and not [file for file in logs if SECRET.encode() in file.read_bytes()]
    shutil.rmtree(ray_folder)
    assert not Path(given["HOME"]).exists()
    launch_here(calm.sweep, workspace=workspace)
    assert_undisturbed(workspace, calm)


@pytest.mark.parametrize(
    ("moment", "signals", "status"),
    [
        ("gcs_server", [signal.SIGINT], 130),
        ("agent.py", [signal.SIGINT], 130),
        ("agent.py", [signal.SIGINT] * 20, 130),
        ("agent.py", [signal.SIGTERM], 143),
        ("default_worker.py", [signal.SIGTERM] * 2, 143),
        ("agent.py", [signal.SIGKILL], -signal.SIGKILL),
    ],
)
def test_launch_ended_while_ray_starts_leaves_nothing(moment, signals, status, start, tmp_path):
    before = set(psutil.process_iter())
    (tmp_path / "tmp").mkdir()
    launch = start(TMPDIR=str(tmp_path / "tmp"), RAY_TMPDIR=os.environ.get("RAY_TMPDIR", "/tmp"))

    def newcomers():
        return living(set(psutil.process_iter(["cmdline"])) - before)

    def is_due():
        assert launch.driver.poll() is None, launch.log
        programs = (" ".join((process.info["cmdline"] or [])[:3]) for process in newcomers())
        return any(moment in program for program in programs)

    until(is_due, moment)
    for number in signals:
        with suppress(ProcessLookupError):  # a terminal signals the group, and `stop` the driver
            (os.killpg if number == signal.SIGINT else os.kill)(launch.driver.pid, number)
        time.sleep(0.3)
    # A repeated signal may come when only Python is left to end.
    assert launch.driver.wait(PATIENCE) in (status, *(-number for number in signals[1:]))
    time.sleep(2 if status < 0 else 0)
    assert [process.info["cmdline"] for process in newcomers()] == []
    assert "Traceback" not in launch.log and "SIGTERM" not in launch.log, launch.log
    assert not list((tmp_path / "tmp").glob("fairsweep-*"))


def test_second_launch_waits_and_computes_nothing(start, hold, workspace, calm, tmp_path, cli):
    first = start()
    first.until_held()
    second = start()
    until(lambda: "waiting" in second.log, "the second launch")
    assert cli("clean", "--yes", "--workspace", workspace).returncode == 2
    hold.unlink()
    first.ends_with(0)
    second.ends_with(0)
    assert second.outcome["computed"] == {}
    assert len(steps_in(tmp_path)) == calm.steps
    assert_undisturbed(workspace, calm)


def test_bad_runs_fail_alone(start, workspace, write_sweep, tmp_path):
    faults = ["none", "raises", "diverges", "exhausts"]
    settings = SWEEP["set"] | {"align.loss": "fragile", "align.lambda": 0.01}
    grid = {"align.fragile.fault": faults}
    sweep = witnessed_sweep(tmp_path, write_sweep, set=settings, grid=grid)
    launch = start(sweep, SOME_API_TOKEN="not-for-the-record")
    launch.ends_with(1)
    record = (workspace / "sweeps" / "sweep-tiny" / "record.json").read_text()
    reasons = [failure["reason"] for failure in launch.outcome["failed"]]
    assert len(reasons) == 3
    for reason, expected in zip(
        reasons, ["ValueError: refused", "diverged", "memory"], strict=True
    ):
        assert expected in reason
    finished = fairsweep.results(workspace=workspace).query("status != 'failed'")["params"]
    assert {params["align.fragile.fault"] for params in finished} == {"none"}
    assert "not-for-the-record" not in record
    assert b"not-for-the-record" not in (workspace / "mlflow.db").read_bytes()


def test_run_that_ray_kills_for_its_memory_fails_alone(start, workspace, write_sweep, tmp_path):
    memory, room = psutil.virtual_memory(), 3 * 2**30
    if memory.available < 4 * room:
        pytest.skip("this needs 12 GB of free memory")
    settings = SWEEP["set"] | {"align.loss": "fragile", "align.lambda": 0.01}
    grid = {"align.fragile.fault": ["none", "hoards"]}
    launch = start(
        witnessed_sweep(tmp_path, write_sweep, set=settings, grid=grid),
        RAY_memory_usage_threshold=str((memory.total - memory.available + room) / memory.total),
        HOARD=str(2 * room),
    )
    launch.ends_with(1)
    assert "Traceback" not in launch.log, launch.log
    assert ["memory" in failure["reason"] for failure in launch.outcome["failed"]] == [True]
    finished = fairsweep.results(workspace=workspace).query("status != 'failed'")["params"]
    assert {params["align.fragile.fault"] for params in finished} == {"none"}


def test_garbage_that_another_thread_collects_does_not_end_the_caller():
    script = """if True:
        import gc, threading, time
        from fairsweep.engine.connect import embedded_ray

        def litter(references):
            while references:
                cycle = [references.pop()]
                cycle.append(cycle)
                time.sleep(0.0005)

        with embedded_ray(num_cpus=1):
            import ray
            references = [ray.put(number) for number in range(5000)]
            gc.set_threshold(1, 1, 10**6)
            threading.Thread(target=litter, args=[references], daemon=True).start()
        print("alive", gc.isenabled())
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert done.stdout == b"alive True\n", done.stderr


def test_ray_that_the_caller_imported_first_is_still_private():
    """None marks the constant that Ray made of its switch. True would let a lookup out."""
    script = """if True:
        import os, ray
        from fairsweep.engine.connect import embedded_ray
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = None
        with embedded_ray(num_cpus=1):
            assert ray._private.ray_constants.ENABLE_RAY_CLUSTER is False
            assert ray.get(ray.remote(lambda: os.environ["RAY_AUTH_MODE"]).remote()) == "token"
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=PATIENCE)


def test_too_large_a_trial_is_refused_before_training(start, write_sweep, tmp_path):
    sweep = witnessed_sweep(tmp_path, write_sweep, set=SWEEP["set"] | {"resources.cpus": 4096})
    launch = start(sweep)
    launch.ends_with(2)
    assert f"{sweep}: resources.cpus: a trial asks for 4096 CPUs" in launch.log
    assert not steps_in(tmp_path)
