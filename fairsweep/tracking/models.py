"""Saving exported models in MLflow's format, logging them to their runs, and registering them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairsweep.errors import InputError
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import RunRecord
from fairsweep.tracking.client import fault_text, open_client
from fairsweep.tracking.database import recovering
from fairsweep.tracking.mirror import Mirror

NAME, CONTENT_TAG = "model", "fairsweep_content"


class ModelLog:
    """Finds or creates the runs, and checks the name to register under, before any writing."""

    def __init__(
        self, results: SweepResults, runs: Sequence[RunRecord], register: str | None
    ) -> None:
        self._register = register
        with _explained():
            self._experiment, self._runs = recovering(
                results.workspace, lambda: Mirror(results).run_ids(runs)
            )
            self._client = open_client(results.workspace)
            if register is not None:
                self._ensure_registered(register)

    @staticmethod
    def save(folder: Path, package: Path, data: Path, requirements: list[str]) -> None:
        """Write a pyfunc model whose loader is the Python package at `package`."""
        # MLflow would copy the lock file of whatever project the user stands in.
        os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")
        import mlflow.pyfunc

        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=package.name,
            code_paths=[str(package)],
            data_path=str(data),
            pip_requirements=requirements,
        )

    def log(self, run: RunRecord, folder: Path, content: str) -> str:
        """Return the model's URI. One with this `content` digest is logged and registered once."""
        from mlflow.entities import LoggedModelOutput

        client, run_id = self._client, self._runs[run.name]
        with _explained():
            wanted = f"source_run_id = '{run_id}' AND tags.{CONTENT_TAG} = '{content}'"
            earlier = client.search_logged_models([self._experiment], wanted)
            model = next((each for each in earlier if each.status == "READY"), None)
            if model is None:
                tags = {CONTENT_TAG: content}
                model = client.create_logged_model(self._experiment, NAME, run_id, tags)
                client.log_model_artifacts(model.model_id, str(folder))
                client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
                client.finalize_logged_model(model.model_id, "READY")
            if self._register is None:
                return str(model.model_uri)
            return f"models:/{self._register}/{self._version(model, run_id)}"

    def _ensure_registered(self, name: str) -> None:
        from mlflow.exceptions import MlflowException

        try:
            self._client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise

    def _version(self, model: Any, run_id: str) -> Any:
        # Not the `models:/` URI, which MLflow would look up in its default database.
        source = model.artifact_location
        for known in self._client.search_model_versions(f"run_id = '{run_id}'"):
            if (known.name, known.source) == (self._register, source):
                return known.version
        return self._client.create_model_version(
            self._register, source, run_id, model_id=model.model_id
        ).version


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("mlflow", "sqlalchemy", "sqlite3")):
            raise
        fix = "Check the name given to --register, and MLFLOW_TRACKING_URI if it is set."
        raise InputError(f"MLflow refused: {fault_text(error)}", fix) from None
