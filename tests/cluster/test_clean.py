"""`clean` frees what no sweep needs, and nothing else."""

import json
import os
import shutil

import numpy as np
import pytest

import fairsweep
from fairsweep.store.entries import FORMAT
from fairsweep.store.workspace import Workspace

ARRAYS = {"values": np.zeros(3)}


@pytest.fixture
def space(tiny, tmp_path):
    shutil.copytree(tiny.results.workspace.folder, tmp_path / "copy")
    return Workspace(tmp_path / "copy")


def test_only_what_no_sweep_needs_is_freed(space, cli):
    store, run = space.store(), space.record().runs[0]
    base, measure = (key.partition("/")[2] for key in (run.base, run.measure))
    for key in (f"intervals/{measure}", f"reconstructions/{base}-1", "some/where", "weights/mine"):
        store.write(key, ARRAYS)
    needed = set(store.sizes())
    kinds = "train embed intervals checkpoint reconstructions table weights plugin probe".split()  # noqa: SIM905
    for key in (*(f"{kind}/{'0' * 32}" for kind in kinds), f"checkpoint/{base}"):
        store.write(key, ARRAYS)
    partial = space.folder / "store" / "train" / ".half.partial"
    partial.write_bytes(b"half")
    everything, rows = set(store.sizes()), fairsweep.results(workspace=space.folder)

    shown = json.loads(cli("clean", "--json", "--workspace", space.folder).stdout)
    assert set(store.sizes()) == everything and partial.exists()

    def size():
        files = (file for part in ("store", "cache") for file in (space.folder / part).rglob("*"))
        return sum(file.stat().st_size for file in files if file.is_file())

    before = size()
    assert "Freed" in cli("clean", "--yes", "--workspace", space.folder).stdout
    assert before - size() == shown["unneeded_bytes"]
    assert set(store.sizes()) == needed
    assert not partial.exists() and not (space.cache / "pixels").exists()
    assert fairsweep.results(workspace=space.folder).equals(rows)


def test_record_alone_protects_what_its_results_came_from(space):
    store = space.store()
    store.remove(store.sizes("claim"))
    upstream = {
        key for stage in ("train", "index", "refit", "measure") for key in store.sizes(stage)
    }
    fairsweep.clean(free=True, workspace=space.folder)
    assert upstream <= set(store.sizes())


def test_unfinished_sweep_keeps_its_checkpoint(space):
    store, base = space.store(), space.record().runs[0].base
    store.remove([base])
    store.write(base.replace("train", "checkpoint"), ARRAYS)
    before = set(store.sizes())
    fairsweep.clean(free=True, workspace=space.folder)
    assert set(store.sizes()) == before


def test_shared_store_keeps_what_another_workspace_needs(space, write_sweep, launch_here, tmp_path):
    store, other = space.store(), tmp_path / "other"
    sweep = write_sweep(other, set={"store": store.location})
    assert "train" not in launch_here(sweep, workspace=other).computed
    young, old = (space.folder / "store" / "train" / f".{age}.partial" for age in ("young", "old"))
    young.touch(), old.touch(), os.utime(old, (0, 0))

    before = set(store.sizes("refit"))
    fairsweep.clean(free=True, workspace=other)
    assert set(store.sizes("refit")) == before != set()
    assert young.exists() and not old.exists()

    fairsweep.clean(free=True, forget=space.names(), workspace=space.folder)
    assert not space.names() and not store.sizes("refit") and len(store.sizes("train")) == 1
    assert launch_here(sweep, workspace=other).computed == {}


def test_store_in_doubt_is_left_alone(space):
    (claim,) = (space.folder / "store" / "claim").iterdir()
    os.truncate(claim, 10)
    with pytest.raises(fairsweep.InputError, match="damaged"):
        fairsweep.clean(free=True, workspace=space.folder)
    (space.folder / "store" / "format.json").write_text(json.dumps({"format": FORMAT + 1}))
    for verb in (fairsweep.clean, fairsweep.results):
        with pytest.raises(fairsweep.InputError, match="Upgrade fairsweep"):
            verb(workspace=space.folder)


def test_a_store_that_two_workspaces_link_to_is_shared(space, write_sweep, launch_here, tmp_path):
    scratch = shutil.move(space.folder / "store", tmp_path / "scratch")
    other = tmp_path / "other"
    sweep = write_sweep(other, set={"decouple.iterations": 1, "align.lambda": 7})
    for folder in (space.folder, other):
        (folder / "store").symlink_to(scratch)
    launch_here(sweep, workspace=other)
    fairsweep.clean(free=True, workspace=space.folder)
    assert launch_here(sweep, workspace=other).computed == {}
