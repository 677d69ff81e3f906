"""Where and how a model runs: the device, the memory layout and the precision."""

import ctypes
import gc
import math
import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fairsweep.data.pixels import ahead
from fairsweep.errors import InputError
from fairsweep.models.detector import Detector, Output
from fairsweep.models.folding import folded
from fairsweep.models.transfer import prefetch, upload

Item = TypeVar("Item")
Inputs = NDArray[Any] | Tensor

CPU = torch.device("cpu")
# For inference: a CPU wants a batch that stays in its cache, a GPU one that fills it.
PIXELS_PER_CPU_BATCH, PIXELS_PER_GPU_BATCH = 32 * 128**2, 128 * 224**2
# Twice what Xception's activations take in float32, so that a batch fills half a card at most.
GPU_BYTES_PER_PIXEL = 1000
# Each keeps two batches waiting on the card.
MOST_SENDING_THREADS = 16
# On one thread, torch gives 1×1 convolutions to oneDNN only from this batch size: 1.5× as fast.
ONEDNN_BATCH, LARGEST_SIDE_FOR_ONEDNN_BATCH = 16, 512
# On a CPU, bfloat16 trains Xception 3× as fast, but small depthwise networks more slowly.
LEAST_DEPTHWISE_PARAMETERS, LEAST_DEPTHWISE_SIDE = 10_000_000, 96
# In bfloat16, oneDNN's gradient is garbage for a strided convolution whose input has shrunk to 1×1.
LEAST_SIDE_FOR_BFLOAT16 = 32

_kept_to_cpu = ContextVar("kept_to_cpu", default=False)


def best_device() -> torch.device:
    """Return the GPU if there is one. A worker that was granted one uses it, or refuses."""
    if _kept_to_cpu.get() or os.environ.get("FAIRSWEEP_GPU") == "0":
        return CPU
    if gpu := _usable_gpu():
        return gpu
    if os.environ.get("FAIRSWEEP_GPU") == "1":
        built = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
        raise InputError(
            f"cannot use the GPU of {platform.node()}: torch {torch.__version__} {built}.",
            # "CUDA driver" marks the failure as the machine's, and not the point's.
            "Install a torch that suits the CUDA driver which `nvidia-smi` shows, "
            "or set `resources.gpus: 0` to use the CPUs.",
        )
    return CPU


def _usable_gpu() -> torch.device | None:
    if not torch.cuda.is_available():
        return None
    torch.backends.cudnn.deterministic = True  # so that a run repeats
    # Or float32 would keep only 10 bits.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return torch.device("cuda", torch.cuda.current_device())  # loader threads would assume 0


@contextmanager
def on_cpu() -> Iterator[None]:
    """Make the CPU this thread's best device."""
    token = _kept_to_cpu.set(True)
    try:
        yield
    finally:
        _kept_to_cpu.reset(token)


def card_memory(device: torch.device) -> tuple[float, float]:
    """Return a GPU's free bytes and all of its bytes. A CPU sets no limit."""
    return torch.cuda.mem_get_info(device) if device.type == "cuda" else (math.inf, math.inf)


def sized_to_card(
    items: Sequence[Item], bytes_each: int, device: torch.device
) -> list[Sequence[Item]]:
    """Divide a pack into parts that each take at most half of the card's free memory."""
    size = max(1, int(min(len(items), card_memory(device)[0] / 2 / max(1, bytes_each))))
    return [items[start : start + size] for start in range(0, len(items), size)]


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
    architecture, never on a timing, so that a run repeats. `notes` says what had to be shrunk.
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
        if self.device.type == "cpu":
            least = ONEDNN_BATCH if side <= LARGEST_SIDE_FOR_ONEDNN_BATCH else 2
            self.batch_size = max(least, PIXELS_PER_CPU_BATCH // side**2)
        else:
            pixels = min(PIXELS_PER_GPU_BATCH, card_memory(self.device)[1] / GPU_BYTES_PER_PIXEL)
            self.batch_size = max(1, int(pixels) // side**2)
        self._most_at_once = sys.maxsize
        self.notes: list[str] = []
        mean, std = torch.tensor(preprocessing.mean), torch.tensor(preprocessing.std)
        # A whole row of pixels, since broadcasting over three values does not vectorise.
        self._scale = (1 / (255 * std)).repeat(side).to(self.device)
        self._shift = (-mean / std).repeat(side).to(self.device)

    def inputs(self, array: Inputs) -> Tensor:
        """Normalise pixels (batch, side, side, 3); pass a frozen backbone's output through."""
        sent = array.to(self.device) if isinstance(array, Tensor) else upload(array, self.device)
        values = sent.float()
        if values.ndim == 2:
            return values
        values.flatten(2).mul_(self._scale).add_(self._shift)
        return values.permute(0, 3, 1, 2)

    def autocast(self, *, training: bool) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16[training])

    def loader_threads(self) -> int:
        """On a CPU the model already uses every granted core, and a loader would stall it."""
        threads = min(torch.get_num_threads(), MOST_SENDING_THREADS)
        return 0 if self.device.type == "cpu" else threads

    def fed(self, array: NDArray[Any], batches: Iterable[Any]) -> Iterator[Tensor]:
        """Yield the rows of each batch on the device, which are copied ahead of their use."""
        threads = self.loader_threads()
        return ahead(lambda rows: prefetch(array[rows], self.device), batches, threads)

    def forward(self, array: Inputs) -> Output:
        """Run the model, which must be in eval mode, without gradients."""
        with torch.inference_mode(), self.autocast(training=False):
            return self.model(self.inputs(array))

    def in_parts(self, function: Callable[[Inputs], Item], array: Inputs) -> list[Item]:
        """Apply a function to a whole batch, or to parts of it once the card has lacked memory."""
        while True:
            size = min(len(array), self._most_at_once)
            try:
                return [function(array[i : i + size]) for i in range(0, len(array), size)]
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
            self._most_at_once = math.ceil(size / 2)
            self.note(f"The GPU ran out of memory; scoring {self._most_at_once} images at a time.")

    def note(self, text: str) -> None:
        self.notes.append(text)
        print(text, file=sys.stderr, flush=True)

    def infer(self, array: Inputs) -> Output:
        """Like `forward`, but in parts if need be. Then the output has no `extras`."""
        parts = self.in_parts(self.forward, array)
        if len(parts) == 1:
            return parts[0]
        logits = torch.cat([part.logits for part in parts])
        features = torch.cat([part.features for part in parts])
        maps = [part.map for part in parts if part.map is not None]
        return Output(logits, features, torch.cat(maps) if maps else None, {})

    def margins(self, array: NDArray[Any]) -> NDArray[np.float32]:
        """Return the scores of any number of inputs."""
        size = self.batch_size
        batches = self.fed(array, (slice(i, i + size) for i in range(0, len(array), size)))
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
