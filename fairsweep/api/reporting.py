"""The verb `report`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from fairsweep.errors import InputError
from fairsweep.report.document import Document
from fairsweep.report.folder import PAGE, Folder
from fairsweep.report.outside import ScoreFiles, labelled, read_outside
from fairsweep.report.study import Study, check_mergeable
from fairsweep.results.pick import KNEE
from fairsweep.results.sweep import SweepResults
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.attachments import attach_report


@dataclass(frozen=True)
class Reported:
    """`sections` names each kind of section that has files, with those files' stems.

    `answers` holds the first screen's questions, each with its headline and its detail.
    """

    page: Path
    sections: dict[str, list[str]]
    answers: list[tuple[str, str, str]]
    notes: list[str]
    mlflow_fault: str | None


def report(
    *names: str,
    out: str | Path,
    scores: ScoreFiles = (),
    pick: str = KNEE,
    images: bool = False,
    umap: bool = False,
    attach: bool = True,
    workspace: str | Path | None = None,
    on_section: Callable[[str], None] = lambda title: None,
) -> Reported:
    """Write the page, figures and tables of some sweeps; by default, of the latest.

    `scores` adds score files as further methods, under given names or their stems. Only with
    `images` do figures show faces, and the copy that is attached to MLflow never does.
    """
    if umap and not find_spec("umap"):
        raise InputError("UMAP is not installed.", "Install fairsweep with its `umap` extra.")
    space, folder = Workspace(workspace), Folder(Path(out).expanduser())
    sweeps = [SweepResults.open(space, name) for name in dict.fromkeys(names or [None])]
    check_mergeable(sweeps)
    outside = [read_outside(label, file, sweeps) for label, file in labelled(scores)]
    study = Study(sweeps, outside, rule=pick, images=images, umap=umap)
    document = Document(study, on_section)
    folder.write(document.files)
    fault = None
    if attach:
        attached = (results.record.name for results in sweeps)
        fault = attach_report(space, attached, document.page(travelling=True))
    stems = {s.kind: [item.name for item in s.items if item.files] for s in document.sections}
    return Reported(
        page=folder.path / PAGE,
        sections={kind: found for kind, found in stems.items() if found},
        answers=[(question, *answer[:2]) for question, answer in document.answers[0][0].cards],
        notes=list(dict.fromkeys(study.notes)),
        mlflow_fault=fault,
    )
