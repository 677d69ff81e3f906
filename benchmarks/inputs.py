"""Made-up data sets of any size. They have a detector's shape of work, and no meaning."""

import cv2
import numpy as np
import pandas as pd

FORGERIES = ("deepfakes", "face2face", "faceshifter", "faceswap", "neuraltextures")


def table_of(name, sizes, frames, fakes):
    """Return a manifest with `sizes` rows by split, of which the share `fakes` is fake."""
    random = np.random.default_rng(list(name.encode()))
    split = np.repeat(list(sizes), list(sizes.values()))
    in_split = np.concatenate([np.arange(size) for size in sizes.values()])
    video = np.cumsum(in_split % frames == 0) - 1

    def by_video(*values):
        return random.choice(values, video[-1] + 1)[video]

    label = np.diff((fakes * np.add.outer(video, [0, 1])).astype(int))[:, 0]
    columns = {
        "path": [f"{name}/{v // 100:03}/video{v:06}_{row:08}.png" for row, v in enumerate(video)],
        "label": label,
        "split": split,
        "video": video,
        "gender": by_video("female", "male"),
        "race": by_video("asian", "black", "white", "others"),
        "forgery": np.where(label, by_video(*FORGERIES), ""),
    }
    return pd.DataFrame(columns)


def write_images(folder, name, sizes, side, frames, fakes=0.8):
    """Write PNGs that compress like photographs, and return their manifest. Fakes are noisier."""
    manifest = folder / f"{name}.csv"
    if manifest.exists():
        return manifest
    table, random = table_of(name, sizes, frames, fakes), np.random.default_rng(list(name.encode()))
    tints = 12 * pd.factorize(table["gender"] + table["race"], sort=True)[0]
    for path, label, tint in zip(table["path"], table["label"], tints, strict=True):
        shapes = random.uniform(40, 120, (2 + side // 16,) * 2 + (3,)).astype(np.float32)
        noise = random.standard_normal((side, side, 3), np.float32) * random.normal(4 + label, 0.7)
        pixels = cv2.resize(shapes, (side, side), interpolation=cv2.INTER_CUBIC) + noise + tint
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / path), pixels.clip(0, 255).astype(np.uint8))
    table.to_csv(manifest, index=False)
    return manifest
