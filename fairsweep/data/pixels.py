"""A table's images, decoded once into a memory-mapped array on this machine."""

import hashlib
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from filelock import FileLock

from fairsweep.data.images import Pixels, UnreadableImage, read_image, resize
from fairsweep.files import replacing

Item = TypeVar("Item")
Result = TypeVar("Result")

IMAGES_PER_CHUNK = 64


def ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Map in order on threads, staying only a few items ahead; with 0 threads, on this one."""
    if not threads:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_unchanged(path: str, digest: str) -> Pixels:
    """Decode an image, unless it differs from the one that the plan's keys were made from."""
    content = Path(path).read_bytes()
    if hashlib.sha256(content).hexdigest() != digest:
        raise UnreadableImage(path, "it is not the file that the launch began with")
    return read_image(io.BytesIO(content))


def decoded(
    table: pd.DataFrame, side: int, interpolation: str, cache: Path, threads: int
) -> Pixels:
    """Return the resized images (rows, side, side, 3) of a table with `path` and `digest`."""
    paths, digests = table["path"].tolist(), table["digest"].tolist()
    name = hashlib.sha256("".join(digests).encode()).hexdigest()[:32]
    file = cache / "pixels" / f"{name}-{side}-{interpolation}.rgb"
    shape = (len(paths), side, side, 3)

    def chunk_from(start: int) -> Pixels:
        rows = slice(start, start + IMAGES_PER_CHUNK)
        images = map(read_unchanged, paths[rows], digests[rows])
        return np.stack([resize(image, side, interpolation) for image in images])

    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        if not file.is_file() or file.stat().st_size != np.prod(shape):
            with replacing(file) as partial, partial.open("wb") as stream:
                for chunk in ahead(chunk_from, range(0, len(paths), IMAGES_PER_CHUNK), threads):
                    stream.write(chunk.data)
    # Read-only: a map that could be written counts against memory, and may be larger than that.
    return np.asarray(np.memmap(file, np.uint8, "r", shape=shape))
