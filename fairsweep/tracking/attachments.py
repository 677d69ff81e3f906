"""Attaching a report to sweeps' experiments."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import experiment_id, fault_text, open_client
from fairsweep.tracking.database import is_own_database, recovering
from fairsweep.tracking.mirror import catch_up

REPORT_TAG = "fairsweep.report"


def attach_report(workspace: Workspace, sweeps: Iterable[str], page: str) -> str | None:
    """Put the page into each experiment, and return MLflow's fault if there is one.

    MLflow shows files only under runs. So each experiment has one run for it, with no parameters
    or metrics, and a later report replaces the page there.
    """

    names = list(sweeps)

    def attach() -> None:
        client = open_client(workspace)
        catch_up(workspace, names if is_own_database() else ())
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "index.html")
            file.write_text(page, encoding="utf-8")
            for name in names:
                experiment = experiment_id(client, workspace, name)
                found = client.search_runs([experiment], f"tags.`{REPORT_TAG}` = 'true'")
                tags = {REPORT_TAG: "true"}
                run = found[0] if found else client.create_run(experiment, None, tags, "report")
                client.log_artifact(run.info.run_id, str(file))
                client.set_terminated(run.info.run_id)

    try:
        recovering(workspace, attach)
    except Exception as error:
        return fault_text(error)
    return None
