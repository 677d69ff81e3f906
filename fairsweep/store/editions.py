"""Earlier editions: a launch that would drop a sweep's finished work keeps it under a new name."""

from contextlib import suppress

from fairsweep.store.claims import claim, claimed_by
from fairsweep.store.keys import Key, digest_of
from fairsweep.store.record import SweepRecord
from fairsweep.store.workspace import LONGEST_NAME, DamagedRecord, Workspace

MARK = "@"
DIGITS = 6


def earlier_record(workspace: Workspace, name: str) -> SweepRecord | None:
    with suppress(DamagedRecord):
        return workspace.record(name) if name in workspace.names() else None
    return None


def work_of(record: SweepRecord) -> set[Key]:
    """Return the keys of a sweep's results, and of the trainings on the way to them."""
    return {key for run in record.runs for key in (run.base, run.weights, run.measure)}


def keep_edition(workspace: Workspace, earlier: SweepRecord, later: SweepRecord) -> str | None:
    """Keep the earlier record as a sweep of its own, if the later one lacks some of its work."""
    dropped, store = work_of(earlier) - work_of(later), workspace.store(earlier.store)
    # A store that the sweep has left may be out of reach, and counts as holding everything.
    is_same_store = earlier.store == later.store
    if not (dropped and (not is_same_store or any(store.headers(dropped).values()))):
        return None
    stem = earlier.name.encode()[: LONGEST_NAME - DIGITS - 1].decode(errors="ignore")
    name = f"{stem}{MARK}{digest_of(sorted(work_of(earlier)))[:DIGITS]}"
    workspace.note_launch(name, edition_of=earlier.name)
    workspace.save(earlier.model_copy(update={"name": name, "edition_of": earlier.name}))
    with suppress(*(() if is_same_store else (Exception,))):
        claim(workspace, store, name, claimed_by(workspace, store, earlier.name), only=False)
    return name
