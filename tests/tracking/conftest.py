import shutil

import pytest

from fairsweep.store.workspace import Workspace


@pytest.fixture
def space(tiny, tmp_path):
    """A copy of the tiny sweep's workspace that MLflow has not seen."""
    ignored = shutil.ignore_patterns("mlflow*", "artifacts")
    folder = tmp_path / "a 100% odd? workspace"
    return Workspace(shutil.copytree(tiny.results.workspace.folder, folder, ignore=ignored))
