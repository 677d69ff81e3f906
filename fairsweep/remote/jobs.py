"""A launch as a Ray job, which runs on the head and outlives whoever submitted it."""

import contextlib
import os
import shlex
import sys
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairsweep.config.layers import MIRROR
from fairsweep.display.terminal import note, print_json
from fairsweep.engine.connect import Cluster, environment, reaching
from fairsweep.remote.locate import MACHINES
from fairsweep.remote.mirror import Command
from fairsweep.store.drivers import JOB, drivers

SECONDS_BETWEEN_LOOKS = 0.5


class Job:
    """Runs a fairsweep command in this folder. Its messages go to `log`, its result to `output`."""

    def __init__(
        self, cluster: Cluster, arguments: Sequence[str], variables: Mapping[str, str], folder: Path
    ) -> None:
        self.id = f"fairsweep-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        self.log, self.output = folder / f"{self.id}.log", folder / f"{self.id}.out"
        folder.mkdir(parents=True, exist_ok=True)
        self.log.touch()
        self.output.touch()
        settings = [f"{name}={value}" for name, value in {**variables, JOB: self.id}.items()]
        command = shlex.join(["env", *settings, sys.executable, "-m", "fairsweep", *arguments])
        here, log, output = map(shlex.quote, map(os.fspath, (Path.cwd(), self.log, self.output)))
        address = environment({"RAY_ADDRESS": cluster.address})
        with reaching(cluster.address), address, contextlib.redirect_stdout(sys.stderr):
            from ray.job_submission import JobSubmissionClient

            try:
                self._client = JobSubmissionClient(cluster.address)
                self._client.submit_job(
                    entrypoint=f"exec >{output} 2>{log}; cd {here} && exec {command}",
                    submission_id=self.id,
                )
            except Exception as error:
                raise cluster.refusing(error) from None

    def exit_status(self) -> int | None:
        """Return None while the job runs, and 1 if it was stopped or killed."""
        info = self._client.get_job_info(self.id)
        if not info.status.is_terminal():
            return None
        if info.status == "FAILED" and info.driver_exit_code not in (1, 2):
            with self.log.open("a") as log:
                print(f"The job ended early: {info.message}".partition("\n")[0], file=log)
        return 0 if info.status == "SUCCEEDED" else 2 if info.driver_exit_code == 2 else 1


def run_as_job(cluster: Cluster, command: Command, name: str) -> int:
    """Submit a launch, and follow it: to its end, or with `--detach` past all its checks."""
    space = command.workspace
    variables = {MACHINES: str(cluster.machines), "FAIRSWEEP_WORKSPACE": str(space.folder)}
    variables |= {MIRROR: os.environ[MIRROR]} if MIRROR in os.environ else {}
    plain = command.changed(address=cluster.address, detach=False, as_job=False)
    job = Job(cluster, plain.arguments(), variables, space.sweep_folder(name) / "jobs")
    note(f"Submitted {name} as the Ray job {job.id}.")
    with job.log.open("rb") as log:
        while True:
            status = job.exit_status()
            sys.stderr.buffer.write(log.read())
            sys.stderr.flush()
            if status is not None:
                sys.stdout.buffer.write(job.output.read_bytes())
                return status
            states = [driver.state for driver in drivers(space) if driver.job == job.id]
            if command.values["detach"] and states not in ([], ["planning"]):
                break
            time.sleep(SECONDS_BETWEEN_LOOKS)
    if command.values["as_json"]:
        print_json({"name": name, "job": job.id})
    else:
        print(f"{name} goes on by itself. See `fairsweep status` and `fairsweep stop`.")
    return 0
