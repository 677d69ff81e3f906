"""Files of weights: reading them safely, and fetching timm's."""

import argparse
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from timm.models import clean_state_dict
from timm.models._hub import download_cached_file, hf_split

from fairsweep.errors import InputError

# The names under which training scripts save a state dict, and its moving average.
WRAPPERS = ("state_dict", "model")
AVERAGED = re.compile(r"(^|_)ema(_|$)")
BUFFERS = ("running_mean", "running_var", "num_batches_tracked")
LOCAL_FILE_FIX = (
    "Download them elsewhere and set `model.pretrained` to the file, "
    "or set it to false to start from random weights."
)


class _Unmatched(Exception):
    pass


def brief(error: BaseException) -> str:
    """Return a library's message on one short line."""
    return textwrap.shorten(str(error), 300, placeholder=" …") or type(error).__name__


def read_weights(file: Path, *, key: str) -> dict[str, Any]:
    """Return the state dict in a safetensors or PyTorch file, without running any code in it."""
    return read_saved(file, key=key, ema=False)[0]


def read_saved(file: Path, *, key: str, ema: bool) -> tuple[dict[str, Any], str | None]:
    """Also return the name of the file's averaged weights, if it has any. `ema` takes those."""
    if not file.is_file():
        raise InputError(f"there is no file {file}.", "Check the path.", key=key)
    try:
        if file.suffix == ".safetensors":
            saved = safetensors.torch.load_file(file)
        else:
            with torch.serialization.safe_globals([argparse.Namespace]):  # timm saves its options
                saved = torch.load(file, "cpu", weights_only=True)
        inner: dict[Any, Any] = {
            name: value for name, value in saved.items() if isinstance(value, Mapping)
        }
        wrapper = next((name for name in WRAPPERS if name in inner), None)
        averaged = next((name for name in inner if AVERAGED.search(name)), None)
        weights = clean_state_dict(inner[wrapper] if wrapper else inner.get(averaged) or saved)
        if ema and averaged:
            weights = _averaged(inner[averaged], weights if wrapper else {})
    except _Unmatched:
        cause = f"the averaged weights in {file}, `{averaged}`, do not match its other weights."
        raise InputError(cause, "Set `model.ema: false` to take the others.", key=key) from None
    except Exception as error:  # A damaged file fails in many ways, depending on its first bytes.
        raise InputError(
            f"{file} is damaged, or holds more than tensors.",
            "Give a .safetensors file, or one written by torch.save(model.state_dict(), FILE).",
            key=key,
        ) from error
    # The first ImageNet Xception stored its 1×1 convolutions as matrices.
    for name, value in weights.items():
        if name.endswith("pointwise.weight") and value.ndim == 2:
            weights[name] = value[:, :, None, None]
    return weights, averaged


def _averaged(saved: Mapping[str, Any], plain: dict[str, Any]) -> dict[str, Any]:
    """Return averaged weights as a state dict. Some libraries wrap them, or average no buffers."""
    saved = next(
        (saved[n] for n in ("module", *WRAPPERS) if isinstance(saved.get(n), Mapping)), saved
    )
    if isinstance(shadows := saved.get("shadow_params"), list):  # torch_ema keeps only the order
        names = [name for name in plain if not name.endswith(BUFFERS)]
        saved = dict(zip(names, shadows, strict=True)) if len(names) == len(shadows) else {}
    averaged = {k: v for k, v in clean_state_dict(dict(saved)).items() if k in plain or not plain}
    if not averaged or any(not (name in averaged or name.endswith(BUFFERS)) for name in plain):
        raise _Unmatched
    averaged.pop("n_averaged", None)
    return plain | averaged


def fetch_pretrained(backbone: str) -> Path:
    """Return the file of a backbone's published weights. A cached file causes no request."""
    published = timm.get_pretrained_cfg(backbone)
    if not (published.hf_hub_id or published.url):
        fix = "Set `model.pretrained` to a file of weights, or to false to start from random ones."
        raise InputError(f"timm has no weights for {backbone}.", fix, key="model.pretrained")
    try:
        if published.hf_hub_id:
            return _from_hub(published.hf_hub_id, published.hf_hub_filename)
        return Path(download_cached_file(published.url))
    except Exception as error:  # The hub's HTTP client has errors of its own, outside OSError.
        source = f"huggingface.co/{published.hf_hub_id}" if published.hf_hub_id else published.url
        cause = f"cannot fetch the weights of {backbone} from {source}: {brief(error)}"
        raise InputError(cause, LOCAL_FILE_FIX, key="model.pretrained") from error


def _from_hub(hub_id: str, filename: str | None) -> Path:
    repository, revision = hf_split(hub_id)
    names = [filename] if filename else ["model.safetensors", "pytorch_model.bin"]
    for name in names:
        cached = try_to_load_from_cache(repository, name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
    try:
        return Path(hf_hub_download(repository, names[0], revision=revision))
    except RemoteEntryNotFoundError:
        return Path(hf_hub_download(repository, names[-1], revision=revision))
