"""`data extract` against a plain script that decodes every frame and looks at the same 32.

python -m benchmarks.extract FACE_IMAGE --face-model FILE [--copies 6] [--keep DIR]
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

FRAMES, SIZE, MARGIN = 32, 256, 1.3
# Width, height and frames: the usual sizes of FF++'s videos, and DFDC's.
CLIPS = ((640, 480, 500), (1280, 720, 500), (1920, 1080, 300))


def plain(videos, out, face_model, longest):
    """What a user would write. With `longest`, it shrinks frames for the detector as we do."""
    detector = cv2.FaceDetectorYN.create(face_model, "", (320, 320), 0.6)
    for video in sorted(Path(videos).rglob("*.mp4")):
        (Path(out) / video.stem).mkdir(parents=True)
        capture = cv2.VideoCapture(str(video))
        count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        wanted = set(np.linspace(0, count - 1, FRAMES).astype(int).tolist())
        for number in range(count):
            _, frame = capture.read()
            if number not in wanted:
                continue
            scale = int(longest) / max(frame.shape) or 1
            seen = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            detector.setInputSize(seen.shape[1::-1])
            if (faces := detector.detect(seen)[1]) is None:
                continue
            x, y, width, height = max(faces, key=lambda face: face[3])[:4] / scale
            side = int(MARGIN * max(width, height))
            left, top = max(int(x + (width - side) / 2), 0), max(int(y + (height - side) / 2), 0)
            crop = cv2.resize(frame[top : top + side, left : left + side], (SIZE, SIZE))
            cv2.imwrite(f"{out}/{video.stem}/{number}.png", crop)


def write_clip(file, face, width, height, count):
    """A face sways before a drifting texture with grain, in x264's defaults, as FF++'s c23."""
    import av

    random, side = np.random.default_rng(0), height // 3
    texture = random.integers(40, 215, (height // 12, width // 12, 3), np.uint8)
    backdrop = cv2.resize(texture, (width + count, height), interpolation=cv2.INTER_CUBIC)
    grain = np.dstack([random.integers(0, 11, (height + 64, width), np.uint8)] * 3)
    face = cv2.resize(face, (side, side), interpolation=cv2.INTER_CUBIC)
    with av.open(file, "w") as output:
        stream = output.add_stream("libx264", rate=30, width=width, height=height)
        for number in range(count):
            frame = backdrop[:, number : number + width].copy()
            left = int(width / 2.5 + side / 2 * np.sin(number / 30))
            frame[side : 2 * side, left : left + side] = face
            frame = cv2.add(frame, grain[random.integers(64) :][:height])
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="bgr24")))
        output.mux(stream.encode(None))


def measure(command, out, cores):
    """Return a command's wall and CPU seconds, start-up included, and the crops that it wrote."""
    shutil.rmtree(out, ignore_errors=True)
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(
        list(map(str, command)),
        check=True,
        capture_output=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    wall, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, sum(after[:2]) - sum(before[:2]), len(list(out.rglob("*.png")))


def compare(folder, options):
    videos, out = folder / "videos", folder / "out"
    shutil.rmtree(videos, ignore_errors=True)
    videos.mkdir(parents=True)
    for width, height, count in CLIPS:
        if not (clip := folder / f"{height}.mp4").exists():
            write_clip(clip, cv2.imread(options.face), width, height, count)
        print(f"{width} × {height}: {8 * 30 * clip.stat().st_size / count / 1e6:.1f} Mbit/s")
        for copy in range(options.copies):
            shutil.copy(clip, videos / f"{copy}-{height}.mp4")
    script = [sys.executable, __file__, "plain", videos, out, options.face_model]
    ours = [sys.executable, "-m", "fairsweep", "data", "extract", videos, "--out", out]
    commands = {
        "data extract": [*ours, "--face-model", options.face_model],
        "plain script": [*script, 0],
        "plain script, detecting at 640 px": [*script, 640],
    }
    every = sorted(os.sched_getaffinity(0))
    for cores in (every, every[:1]):
        runs = [
            [measure(command, out, cores) for command in commands.values()]
            for _ in range(options.repeats)
        ]
        medians = np.median(runs, axis=0)
        for name, (wall, cpu, crops) in zip(commands, medians, strict=True):
            print(
                f"{len(cores)} cores, {name}: {wall:.1f} s ({wall / medians[0][0]:.2f}×), "
                f"CPU {cpu:.1f} s ({cpu / medians[0][1]:.2f}×), {crops:.0f} crops",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("face", help="a face crop, which the videos show")
    parser.add_argument("--face-model", required=True)
    parser.add_argument("--copies", type=int, default=6, help="of each of the three clips")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which the clips are kept")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(options.keep or Path(folder), options)


if __name__ == "__main__":
    plain(*sys.argv[2:]) if sys.argv[1:2] == ["plain"] else main()
