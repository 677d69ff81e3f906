import json

import numpy as np
import pytest

from fairsweep.errors import InputError
from fairsweep.store.entries import MissingEntry, Store
from fairsweep.store.keys import digest_of
from fairsweep.store.workspace import Workspace

ARRAYS = {"matrix": np.arange(12.0).reshape(3, 4).T, "scalar": np.array(7)}


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store", tmp_path / "cache")
    store.write("train/a", ARRAYS, inputs={"seed": 1}, info={"note": "é"})
    return store


def test_an_entry_comes_back_as_it_was_written(store):
    entry = store.read("train/a")
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(entry.arrays[name], array, strict=True)
    assert (entry.header.inputs, entry.info) == ({"seed": 1}, {"note": "é"})


def test_an_entry_cut_at_any_length_is_absent(store, tmp_path):
    (file,) = (tmp_path / "store/train").iterdir()
    content = file.read_bytes()
    for length in range(len(content)):
        file.write_bytes(content[:length])
        assert store.header("train/a") is None


def test_a_changed_byte_is_noticed_and_the_entry_removed(store, tmp_path):
    (file,) = (tmp_path / "store/train").iterdir()
    file.write_bytes(file.read_bytes()[:-1] + b"\x55")
    with pytest.raises(MissingEntry):
        store.read("train/a")
    assert not file.exists()


def test_a_newer_store_is_refused(store, tmp_path):
    (tmp_path / "store/format.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        store.check()


def test_a_key_ignores_the_order_of_its_inputs():
    assert digest_of({"a": 1, "b": 2}) == digest_of({"b": 2, "a": 1})
    assert digest_of({"a": 1, "b": 2}) != digest_of({"a": 2, "b": 1})


@pytest.mark.parametrize("name", ["", "..", "../out", "a/b", "a\\b", "-rf", "a\nb", "x" * 200])
def test_a_sweeps_name_cannot_leave_the_workspace(tmp_path, name):
    with pytest.raises(InputError):
        Workspace(tmp_path).sweep_folder(name)
