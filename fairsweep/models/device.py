"""Where and how a model runs: the device, the memory layout and the precision."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fairsweep.models.detector import Detector, Output
from fairsweep.models.folding import folded

# For inference: a CPU wants a batch that stays in its cache, a GPU one that fills it.
PIXELS_PER_BATCH = {"cpu": 32 * 128**2, "cuda": 128 * 224**2}
# On one thread, torch gives 1×1 convolutions to oneDNN only from this batch size: 1.5× as fast.
ONEDNN_BATCH, LARGEST_SIDE_FOR_ONEDNN_BATCH = 16, 512
# On a CPU, bfloat16 trains Xception 3× as fast, but small depthwise networks more slowly.
LEAST_DEPTHWISE_PARAMETERS, LEAST_DEPTHWISE_SIDE = 10_000_000, 96
# In bfloat16, oneDNN's gradient is garbage for a strided convolution whose input has shrunk to 1×1.
LEAST_SIDE_FOR_BFLOAT16 = 32


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True  # so that a run repeats
    torch.backends.cudnn.allow_tf32 = False  # or float32 would keep only 10 bits
    return torch.device("cuda")


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep glibc from returning each step's activations to the system, only to fault them in again.

    At the end all that is unused goes back, so that a worker does not grow from task to task.
    """
    libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    for option, size in ((trim_threshold, 2**28), (top_pad, 2**24), (mmap_threshold, 2**25)):
        if libc:
            libc.mallopt(option, size)
    # What the imports left is never garbage, and walking it would take a fifth of a second.
    if not gc.get_freeze_count():
        gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        torch.cuda.empty_cache()
        if libc:
            libc.malloc_trim(0)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Keep torch to so many cores. Threads with one each beat one batch split over the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Runner:
    """A model on the best device, fed with arrays.

    `precision` is `model.precision`. At `auto` it depends only on the hardware and the
    architecture, never on a timing, so that a run repeats.
    """

    def __init__(self, model: Detector, precision: str = "auto") -> None:
        self.device, self.precision = best_device(), precision
        self.model = model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._bfloat16 = {
            training: precision == "bfloat16"
            or (precision == "auto" and _bfloat16_pays(model, self.device, training))
            for training in (False, True)
        }
        preprocessing = model.spec.preprocessing
        side = preprocessing.image_size
        if self.device.type == "cpu" and side < LEAST_SIDE_FOR_BFLOAT16:
            self._bfloat16[True] = False
        least = ONEDNN_BATCH if side <= LARGEST_SIDE_FOR_ONEDNN_BATCH else 2
        self.batch_size = max(least, PIXELS_PER_BATCH[self.device.type] // side**2)
        mean, std = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.std)
        # A whole row of pixels, since broadcasting over three values does not vectorise.
        self._scale = (1 / (255 * std)).repeat(side).to(self.device)
        self._shift = (-mean / std).repeat(side).to(self.device)

    def inputs(self, array: NDArray[Any]) -> Tensor:
        """Normalise pixels (batch, side, side, 3); pass a frozen backbone's output through."""
        values = torch.from_numpy(array).to(self.device, non_blocking=True).float()
        if values.ndim == 2:
            return values
        values.flatten(2).mul_(self._scale).add_(self._shift)
        return values.permute(0, 3, 1, 2)

    def autocast(self, *, training: bool) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16[training])

    def infer(self, array: NDArray[Any]) -> Output:
        """Run the model, which must be in eval mode, without gradients."""
        with torch.inference_mode(), self.autocast(training=False):
            return self.model(self.inputs(array))

    def margins(self, array: NDArray[Any]) -> NDArray[np.float32]:
        """Return the scores of any number of inputs."""
        batches = np.split(array, range(self.batch_size, len(array), self.batch_size))
        return torch.cat([self.infer(batch).margins for batch in batches]).cpu().numpy()

    def redraw(self, array: NDArray[Any]) -> NDArray[np.uint8] | None:
        """Return the pixels that the model reconstructs of its inputs, if it can."""
        with torch.no_grad():
            drawn = self.model.reconstruct(self.inputs(array))
        if drawn is None:
            return None
        pixels = ((drawn.float().clamp(-1, 1) + 1) * 127.5).round().byte()
        return pixels.permute(0, 2, 3, 1).cpu().numpy()

    def for_inference(self, precision: str | None = None) -> "Runner":
        """Return a faster runner that gives the same features and scores, and cannot train."""
        return Runner(folded(self.model), precision or self.precision)


def _bfloat16_pays(model: Detector, device: torch.device, training: bool) -> bool:
    if device.type == "cuda":
        supported, trains_faster = torch.cuda.is_bf16_supported(including_emulation=False), True
    else:
        supported = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        is_large = sum(p.numel() for p in model.parameters()) >= LEAST_DEPTHWISE_PARAMETERS
        trains_faster = is_large and model.spec.preprocessing.image_size >= LEAST_DEPTHWISE_SIDE
    # Depthwise networks only train in it: their scores would round by up to a point of FPR.
    depthwise = any(isinstance(m, nn.Conv2d) and m.groups > 1 for m in model.modules())
    return supported and (not depthwise or (training and trains_faster))
