import hashlib
import os

import pytest

from fairsweep.data.digests import FileDigests
from fairsweep.errors import InputError


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{number}.bin" for number in range(150)]
    for path in paths:
        path.write_text(path.name)
    return paths


def expected(files):
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def test_only_changed_files_are_read_again(tmp_path, files):
    paths, opened = list(map(str, files)), []

    def verify(batch):
        opened.extend(batch)
        return [b""] * len(batch)

    assert FileDigests(tmp_path / "cache").of(paths + paths[:1]) == expected(files + files[:1])
    FileDigests(tmp_path / "cache").inspect(paths, verify)
    assert sorted(opened) == sorted(paths), "a digest alone does not count as verified"
    opened.clear()
    files[3].write_text("x.bin")
    os.utime(files[3], ns=(1, 1))
    digests, _ = FileDigests(tmp_path / "cache").inspect(paths, verify)
    assert opened == [paths[3]]
    assert [digests[path] for path in paths] == expected(files)


def test_a_damaged_cache_is_rebuilt(tmp_path, files):
    digests = FileDigests(tmp_path / "cache")
    first = digests.of(files)[0].encode()
    (cache,) = (tmp_path / "cache").iterdir()
    good = cache.read_bytes()
    for damaged in (b"", good[:500], good.replace(first, first[::-1])):
        cache.write_bytes(damaged)
        assert digests.of(files) == expected(files)
        assert cache.read_bytes() != damaged


def test_a_failure_is_named_and_never_remembered(tmp_path, files):
    digests, path = FileDigests(tmp_path / "cache"), str(files[0])
    assert digests.inspect([path], lambda _: ["bad"]) == ({}, {path: "bad"})
    assert digests.inspect([path], lambda _: [b""])[1] == {}
    with pytest.raises(InputError, match="no such file"):
        FileDigests(None).of([str(tmp_path / "absent")])
