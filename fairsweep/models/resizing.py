"""Pillow's resizing on a device. It is integer arithmetic, so every pixel comes out the same."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fairsweep.data.images import Pixels, resize
from fairsweep.models.spec import Preprocessing
from fairsweep.models.transfer import prefetch, upload

FRACTION_BITS = 22
REACH = {"bilinear": 1, "bicubic": 2}
# Larger images would cost more to copy and to hold than resizing them first does.
LARGEST_RATIO = 1.5


def sent(images: Sequence[Pixels], steps: Preprocessing, device: torch.device) -> Tensor:
    """Put images on the device, for `resized`. Those that it cannot resize are resized here."""
    shapes, side = {image.shape[:2] for image in images}, steps.image_size
    is_left = (
        device.type != "cpu"
        and len(shapes) == 1
        and _is_exact(images[0].shape[:2], side, steps.interpolation)
    )
    return prefetch(np.stack(images) if is_left else steps.resized(images), device)


def resized(pixels: Tensor, side: int, interpolation: str) -> Tensor:
    """Resize uint8 images (batch, height, width, 3) to squares: across, and then down."""
    for axis in (2, 1):
        if pixels.shape[axis] == side:
            continue
        sources, weights = _taps(pixels.shape[axis], side, interpolation, pixels.device)
        weights = weights.view(len(weights), side, *(1,) * (3 - axis))
        total = pixels.index_select(axis, sources[0]) * weights[0] + 2 ** (FRACTION_BITS - 1)
        for source, weight in zip(sources[1:], weights[1:], strict=True):
            total += pixels.index_select(axis, source) * weight
        pixels = (total >> FRACTION_BITS).clamp_(0, 255).byte()
    return pixels


@lru_cache(maxsize=64)
def _is_exact(shape: tuple[int, ...], side: int, interpolation: str) -> bool:
    """Try it on noise, since another build of Pillow may round in another way."""
    if interpolation not in REACH or max(shape) > LARGEST_RATIO * side:
        return False
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    ours = resized(torch.from_numpy(noise)[None], side, interpolation)[0]
    return np.array_equal(ours.numpy(), resize(noise, side, interpolation))  # type: ignore[arg-type, unused-ignore]


@lru_cache(maxsize=64)
def _taps(length: int, side: int, interpolation: str, device: torch.device) -> tuple[Tensor, ...]:
    """Return the places that each new pixel is mixed from, and their weights: (taps, side)."""
    stretch = max(1, length / side)
    centres, reach = (np.arange(side) + 0.5) * (length / side), REACH[interpolation] * stretch
    first, end = ((centres + way * reach + 0.5).astype(int).clip(0, length) for way in (-1, 1))
    sources = first + np.arange((end - first).max())[:, None]
    x = np.abs((sources - centres + 0.5) * (1 / stretch))
    if interpolation == "bilinear":
        weights = (1 - x).clip(min=0)
    else:
        near, far = (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5
        weights = np.select([x < 1, x < 2], [near, far])
    weights *= sources < end
    scaled = weights / weights.sum(0) * 2**FRACTION_BITS
    rounded = (scaled + np.copysign(0.5, scaled)).astype(np.int32)
    return upload(sources.clip(max=length - 1), device), upload(rounded, device)
