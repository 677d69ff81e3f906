"""An accelerator that computes on the CPU, and is as strict as CUDA about where tensors are.

Importing this changes torch for the whole process. It has no kernels, streams or autocast.
"""

import contextlib
import threading
import traceback
from collections import Counter
from dataclasses import dataclass, field

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
DEVICE, HOST, aten = torch.device("pretend", 0), torch.device("cpu"), torch.ops.aten
# The host needs a value, or a shape that depends on values.
WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "unique_consecutive", "masked_select"}
WAITING |= {"equal", "bincount", "unique_dim", "multinomial"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


@dataclass
class Card:
    """What has happened on the accelerator, and how it is to misbehave."""

    syncs: Counter = field(default_factory=Counter)  # by the line of fairsweep that waited
    threads: set = field(default_factory=set)  # that have run a convolution
    most_images: float = float("inf")
    convolution_error: float = 0

    def wait(self):
        stack = traceback.walk_stack(None)
        lines = (
            f"{module}:{line}"
            for frame, line in stack
            if (module := frame.f_globals.get("__name__", "")).startswith("fairsweep.")
        )
        self.syncs[next(lines, "elsewhere")] += 1


card = Card()


def _is_on_host(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, Remote) and value.ndim > 0


class Remote(torch.Tensor):
    """A tensor on the accelerator. `held` has its numbers."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        with torch.inference_mode(held.is_inference()):
            self = cls._make_wrapper_subclass(
                cls, held.shape, dtype=held.dtype, device=DEVICE, **layout
            )
        self.held = held
        return self

    def __repr__(self):
        return f"Remote({self.held})"

    def tolist(self):
        return self.cpu().tolist()

    def new_tensor(self, data):
        return self.held.new_tensor(data).to(DEVICE)

    def __setitem__(self, index, value):
        if not isinstance(value, torch.Tensor):
            value = self.new_tensor(value)
        super().__setitem__(index, value)

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), operation.overloadpacket.__name__
        if name in ("to", "item"):  # in inference mode these arrive whole
            return operation.decompose(*args, **kwargs)
        given = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        strays = [each for each in given if _is_on_host(each) and each.numel()]
        comes_down = name == "_to_copy" and kwargs.get("device") == HOST
        if name == "copy_":
            is_queued = kwargs.get("non_blocking") or (len(args) > 2 and args[2])
            waits = not all(isinstance(each, cls) for each in args[:2]) and not is_queued
        elif name in INDEXING and isinstance(args[0], cls):
            indices = [each for each in args[1] if each is not None]
            waits = any(_is_on_host(each) or each.dtype == torch.bool for each in indices)
            strays = [each for each in args[2:3] if _is_on_host(each)]
        else:
            waits = comes_down or name in WAITING
        if strays and name != "copy_":
            raise RuntimeError(f"{operation} was given tensors on two devices")
        if waits:
            card.wait()
        if "device" in kwargs:
            kwargs["device"] = HOST
        plain, options = tree_map(lambda each: getattr(each, "held", each), (args, kwargs))
        result = operation(*plain, **options)
        if name.startswith("conv") and "backward" not in name:
            card.threads.add(threading.get_ident())
            if len(args[0]) > card.most_images:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            result *= 1 + card.convolution_error
        if comes_down:
            return result
        changed = {id(getattr(each, "held", each)): each for each in given}
        changed = changed if operation._schema.is_mutable else {}

        def wrapped(each):
            if not isinstance(each, torch.Tensor):
                return each
            return changed[id(each)] if id(each) in changed else cls(each)

        return tree_map(wrapped, result)


def _made_here(operation):
    return lambda *args, **kwargs: Remote(operation(*args, **kwargs | {"device": HOST}))


_library = torch.library.Library("aten", "IMPL")
for _operation in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
    aten.randperm.default,
):
    _library.impl(_operation, _made_here(_operation), "PrivateUse1")
torch.__future__.set_overwrite_module_params_on_conversion(True)


def _tensor(*args, device=None, make=torch.tensor, **kwargs):
    """Torch's own copies to a device by a path that a tensor subclass never sees."""
    return make(*args, **kwargs).to(device)


def plug_in(monkeypatch):
    """Make it fairsweep's GPU, and return it as good as new."""
    monkeypatch.setattr("fairsweep.models.device._usable_gpu", lambda: DEVICE)
    monkeypatch.setattr("fairsweep.models.device._bfloat16_pays", lambda *_: False)
    monkeypatch.setattr("fairsweep.models.device.PIXELS_PER_GPU_BATCH", 16 * 32**2)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    monkeypatch.setattr(torch, "tensor", _tensor)
    card.__init__()
    return card
