import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from fairsweep.config.yaml_file import read_yaml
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


@pytest.fixture(scope="module")
def s3():
    """An S3 server in this process, with the bucket `sweeps`."""
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        s3fs.S3FileSystem.clear_instance_cache()
        files = s3fs.S3FileSystem(use_listings_cache=False)
        files.mkdir("sweeps")
        yield files
    s3fs.S3FileSystem.clear_instance_cache()
    server.stop()


def replace_after_first_header(store, monkeypatch):
    def header_and_replace(key):
        monkeypatch.undo()
        header = store.header(key)
        store.write(key, ARRAYS | {"scalar": np.array(8)})
        return header

    monkeypatch.setattr(store, "header", header_and_replace)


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


def test_an_entry_replaced_while_it_is_read_is_kept(store, monkeypatch):
    replace_after_first_header(store, monkeypatch)
    assert store.read("train/a").arrays["scalar"] == 8


def test_an_s3_entry_replaced_while_it_is_read_is_kept(s3, tmp_path, monkeypatch):
    store = Store("s3://sweeps/replaced", tmp_path)
    store.write("train/a", ARRAYS)
    replace_after_first_header(store, monkeypatch)
    assert store.read("train/a").arrays["scalar"] == 8


def test_an_s3_entry_replaced_while_its_header_is_open_is_read(s3, tmp_path, monkeypatch):
    store, opening = Store("s3://sweeps/opened", tmp_path), type(s3).open
    store.write("train/a", ARRAYS)

    def open_and_replace(*arguments, **options):
        monkeypatch.setattr(type(s3), "open", opening)
        file = opening(*arguments, **options)
        store.write("train/a", ARRAYS, info={"is_new": True})
        return file

    monkeypatch.setattr(type(s3), "open", open_and_replace)
    assert store.header("train/a").info == {"is_new": True}


def test_a_damaged_s3_entry_is_removed(s3, tmp_path):
    store, file = Store("s3://sweeps/damaged", tmp_path), "sweeps/damaged/train/a.safetensors"
    store.write("train/a", ARRAYS)
    s3.pipe_file(file, s3.cat_file(file)[:-1] + b"\x55")
    with pytest.raises(MissingEntry):
        store.read("train/a")
    assert not s3.exists(file)


def test_a_mistyped_bucket_is_refused_and_not_created(s3, tmp_path):
    with pytest.raises(InputError, match="'swepes' does not exist"):
        Store("s3://swepes/store", tmp_path).check(create=True)
    assert s3.ls("") == ["sweeps"]


def test_a_remote_store_that_needs_folders_gets_them(tmp_path):
    store = Store(f"local://{tmp_path}/new/store", tmp_path / "cache")
    store.write("train/a", ARRAYS)
    assert store.read("train/a").arrays["scalar"] == 7


def test_aws_nodes_fetch_the_data_without_the_aws_command(s3, tmp_path):
    s3.pipe({"sweeps/data/faces/real/a.png": b"a", "sweeps/data/faces.csv": b"b"})
    config = read_yaml(Path(__file__).parents[2] / "configs/clusters/aws.yaml")
    program, _, code = shlex.split(config["worker_setup_commands"][-1])
    assert program == "~/env/bin/python"
    for _ in range(2):  # `ray up` runs it again on a head that is up
        exec(code.replace("YOUR_BUCKET", "sweeps").replace('"/data/', f'"{tmp_path}/'))
    files = {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*.*")}
    assert files == {"faces/real/a.png", "faces.csv"}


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
