"""A user's trained detector: what it is, and loading it with nothing left over or missing."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import timm
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from fairsweep.config.experiment import ModelConfig
from fairsweep.errors import InputError
from fairsweep.models.backbone import classifier_name, known_backbone
from fairsweep.models.detector import DETECTORS, Detector
from fairsweep.models.detectors.xception import XCEPTION
from fairsweep.models.layouts import Rules, recognise, rename
from fairsweep.models.spec import ModelSpec, Preprocessing
from fairsweep.models.weights import read_saved

KEY = "model.checkpoint"
MOST_KEYS_NAMED = 4


class Checkpoint:
    """An exported model (its folder or its weights), a timm state dict, or a known layout."""

    def __init__(self, path: Path, *, ema: bool = True) -> None:
        self.path = path
        self.file = path / "model.safetensors" if path.is_dir() else path
        self._weights, self._averaged = read_saved(self.file, key=KEY, ema=ema)
        self.uses_ema = ema and self._averaged is not None
        for key, value in self._weights.items():
            if not (isinstance(value, Tensor) and value.isfinite().all()):
                fix = "Give the detector's state dict, from before any divergence."
                raise self._error(f"holds {key}, which is not a tensor of finite numbers.", fix)
        self._is_exported = "mask" in self._weights
        self._layout = None if self._is_exported else recognise(self._weights)

    @property
    def origin(self) -> str:
        if self._layout:
            return self._layout.origin
        return "fairsweep" if self._is_exported else "timm"

    def spec(self, config: ModelConfig) -> ModelSpec:
        """Return the model that the file holds; refuse a config that says otherwise."""
        if self._is_exported:
            spec = self._exported_spec()
        else:
            spec = self._layout.spec() if self._layout else self._timm_spec(config)
        if config.detector and DETECTORS[config.detector].weights_of == spec.architecture:
            spec = spec.model_copy(update={"architecture": config.detector})
        held, normalize = spec.preprocessing, config.normalize
        backbone = config.backbone and known_backbone(config.backbone).partition(".")[0]
        for key, given, own in [
            ("detector", config.detector, spec.architecture),
            ("backbone", backbone, spec.backbone.partition(".")[0]),
            ("neck", config.neck, spec.neck),
            ("image_size", config.image_size, held.image_size),
            ("normalize", normalize and (normalize.mean, normalize.std), (held.mean, held.std)),
        ]:
            if given not in (None, own):
                cause = f"{given} conflicts with {self.path}, which has {own or 'none'}."
                raise InputError(cause, "Leave this key out.", key=f"model.{key}")
        return spec

    def notes(self, spec: ModelSpec) -> list[str]:
        """Return what a user should know about how the file was read."""
        held = spec.preprocessing
        notes = [
            f"{self.path} is read as {spec.architecture} on {spec.backbone} from {self.origin}: "
            f"{held.image_size} px, {held.interpolation}, mean {held.mean}, std {held.std}."
        ]
        if self._averaged:
            use = (
                "are used; `model.ema: false` takes the others" if self.uses_ema else "are not used"
            )
            notes.append(f"Its averaged weights, `{self._averaged}`, {use}.")
        rules = self._rules(spec)
        dropped = [key for key in self._weights if rename(key, rules) is None]
        if dropped:
            parts = ", ".join(_summarise(dropped, self._weights))
            notes.append(f"Dropped as unused or constant: {parts}.")
        return notes

    def state_for(self, model: Detector) -> dict[str, Tensor]:
        """Return the model's complete state dict, or name the keys that do not match."""
        rules, wanted = self._rules(model.spec), model.state_dict()
        theirs = {ours: key for key in self._weights if (ours := rename(key, rules))}
        state = {ours: self._weights[key] for ours, key in theirs.items()}
        if self.origin == "timm" and "head.weight" in state:
            state |= self._two_logits(state["head.weight"], state.get("head.bias"))
        optional = [key for key in wanted if key == "mask" or key.endswith("num_batches_tracked")]
        state = {key: wanted[key] for key in optional} | state
        misshapen = [
            key for key in wanted if key in state and state[key].shape != wanted[key].shape
        ]
        if misshapen:
            state |= {key: wanted[key] for key in _sized_by_data(model.spec) & set(misshapen)}
        problems = {
            "Unexpected": [theirs.get(key, key) for key in state if key not in wanted],
            "Missing": [key.removeprefix("trunk.") for key in wanted if key not in state],
            "Wrong shape": [
                f"{theirs.get(key, key)} is {list(state[key].shape)}, not {list(wanted[key].shape)}"
                for key in misshapen
                if state[key].shape != wanted[key].shape
            ],
        }
        if any(problems.values()):
            listing = " ".join(f"{kind}: {_some(keys)}." for kind, keys in problems.items() if keys)
            fix = "docs/detectors.md lists the layouts that can be read."
            if self.origin == "timm":
                fix = f"Check `model.backbone` and `model.image_size`. {fix}"
            spec = model.spec
            raise self._error(f"is not {spec.architecture} on {spec.backbone}. {listing}", fix)
        return state

    def _rules(self, spec: ModelSpec) -> Rules:
        if self.origin == "timm":
            return {rf"{re.escape(classifier_name(spec.backbone))}\.": "head.", "": "trunk."}
        return self._layout.rules if self._layout else {}

    def _exported_spec(self) -> ModelSpec:
        try:
            if self.path.is_dir():
                values = json.loads((self.path / "model.json").read_bytes())["spec"]
            else:
                with safe_open(self.file, "pt") as opened:
                    values = json.loads(opened.metadata()["spec"])
            spec = ModelSpec.model_validate(values)
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            fix = "Give a folder written by `fairsweep export`, or its model.safetensors."
            raise self._error("lacks a valid description of its model.", fix) from error
        DETECTORS.find(spec.architecture, key=KEY)
        return spec

    def _timm_spec(self, config: ModelConfig) -> ModelSpec:
        """A bare state dict says nothing of its input, so the config or else timm decides."""
        is_xception = "block12.rep.1.pointwise.weight" in self._weights
        if not (config.backbone or is_xception):
            cause = f"is in no layout that names its network; its keys are {_some(self._weights)}."
            raise self._error(cause, "If it is a timm state dict, set `model.backbone`.")
        backbone = known_backbone(config.backbone or XCEPTION)
        published = timm.get_pretrained_cfg(backbone)
        normalize = config.normalize or published
        preprocessing = Preprocessing(
            image_size=config.image_size or published.input_size[-1],
            interpolation="bicubic" if published.interpolation == "bicubic" else "bilinear",
            mean=normalize.mean,
            std=normalize.std,
        )
        return ModelSpec(architecture="plain", backbone=backbone, preprocessing=preprocessing)

    def _two_logits(self, weight: Tensor, bias: Tensor | None) -> dict[str, Tensor]:
        """Return a head of two logits. A single logit is the fake one, against a real one of 0."""
        if len(weight) > 2:
            fix = "ImageNet weights belong in `model.pretrained`."
            raise self._error(f"has {len(weight)} outputs, and a detector has 1 or 2.", fix)
        head = {
            "head.weight": weight.flatten(1),  # a few networks end in a 1×1 convolution
            "head.bias": weight.new_zeros(len(weight)) if bias is None else bias,
        }
        if len(weight) == 2:
            return head
        return {key: torch.cat([torch.zeros_like(value), value]) for key, value in head.items()}

    def _error(self, cause: str, fix: str) -> InputError:
        return InputError(f"{self.path} {cause}", fix, key=KEY)


def _sized_by_data(spec: ModelSpec) -> set[str]:
    """Return the keys of the training-only heads, which restart if the data's classes differ."""
    with torch.device("meta"):
        few, more = (
            DETECTORS[spec.architecture](spec.model_copy(update={"groups": n, "forgeries": n}))
            for n in (2, 3)
        )
    shapes = {key: value.shape for key, value in more.state_dict().items()}
    return {key for key, value in few.state_dict().items() if value.shape != shapes[key]}


def _some(keys: Iterable[str]) -> str:
    names = list(keys)
    rest = len(names) - MOST_KEYS_NAMED
    return "; ".join(names[:MOST_KEYS_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _summarise(dropped: list[str], every: Iterable[str]) -> list[str]:
    """Return the shortest prefixes that cover the dropped keys and no other."""
    kept = {prefix for key in set(every) - set(dropped) for prefix in _prefixes(key)}
    shortest = (next((f"{p}*" for p in _prefixes(key) if p not in kept), key) for key in dropped)
    return list(dict.fromkeys(shortest))


def _prefixes(key: str) -> list[str]:
    return [key[: dot.end()] for dot in re.finditer(r"\.", key)]
