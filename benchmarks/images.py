"""Time `data check` on images, first and again, and count the planted copies that it finds.

Usage: python benchmarks/images.py [IMAGES [OTHER_CHECKOUT]]
It also runs a tenth of IMAGES (default 100,000), and another checkout of fairsweep if given.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

SIDE, COPY_EVERY = 128, 100
FAIRSWEEP = [sys.executable, "-c", "from fairsweep.cli import main; main()"]


def write_images(folder: Path, count: int) -> list[str]:
    """Return manifest lines. Every hundredth image is a smaller, coarser copy in another split."""
    random, lines = np.random.default_rng(0), []
    for number in range(count):
        path, is_copy = f"{number}.jpg", number % COPY_EVERY == 1
        if not is_copy:
            label, coarse = random.integers(2), random.integers(0, 256, (24, 24, 3), np.uint8)
            pixels = cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        saved = cv2.resize(pixels, None, fx=0.75, fy=0.75) if is_copy else pixels
        cv2.imwrite(str(folder / path), saved, [cv2.IMWRITE_JPEG_QUALITY, 60 if is_copy else 90])
        lines.append(f"{path},{label},{'test' if number % 4 == 1 else 'train'}")
    return lines


def measure(manifest: Path, checkout: Path, workspace: str) -> tuple[float, int]:
    """Return a check's CPU seconds, and the near duplicates that it found."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [*FAIRSWEEP, "data", "check", manifest, "--json", "--workspace", workspace],
        cwd=manifest.parent,
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        capture_output=True,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    leaks = json.loads(done.stdout)["leaks"]
    found = sum(leak["count"] for leak in leaks if leak["kind"] == "near_duplicate")
    return sum(after[:2]) - sum(before[:2]), found


def main(count: int, others: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        lines = write_images(Path(folder), count)
        for size in (count // 10, count):
            manifest = Path(folder, f"{size}.csv")
            manifest.write_text("\n".join(["path,label,split", *lines[:size]]))
            for number, checkout in enumerate([Path(__file__).parent.parent, *map(Path, others)]):
                (first, found), (again, _) = (
                    measure(manifest, checkout, f"workspace-{size}-{number}") for _ in range(2)
                )
                print(
                    f"{size:>9,} images {first:6.1f} s CPU, again {again:5.1f} s, "
                    f"{found:,} of {size // COPY_EVERY:,} copies  {checkout}"
                )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000, sys.argv[2:])
